"""What the figures share: panels, axes that read 70B, one line per case, and saving."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from jaxchin.core.tabular import Columns, Tabular
from jaxchin.io.escaping import plot_label
from jaxchin.io.files import PathLike, replacing
from jaxchin.io.quantities import format_count, format_scientific

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any  # Matplotlib takes longer to import than most commands take to run.

Result: TypeAlias = Tabular | Mapping[str, Any]

FORMATS = ("png", "svg", "pdf")
PANEL_INCHES = 4.4, 3.9
# A band with no upper end is drawn to this many times the greatest value beside it.
ENDLESS = 10
MOST_TICKS = 6
# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LABELS = {
    "budget": "Budget (FLOPs)",
    "budget_dollars": "Budget (dollars)",
    "budget_gpu_hours": "Budget (GPU-hours)",
    "total_flops": "Compute (FLOPs)",
    "target_loss": "Target loss",
    "inference_tokens": "Tokens served, T",
    "params": "Parameters, N",
    "tokens": "Training tokens, D",
    "tokens_per_param": "Tokens per parameter, D/N",
    "loss": "Loss",
    "multiplier": "Compute multiplier",
}
CASES: dict[str, Callable[[Any], str]] = {
    "law": plot_label,
    "budget": lambda flops: f"{format_scientific(flops)} FLOPs",
    "budget_dollars": lambda dollars: rf"\${format_count(dollars)}",
    "budget_gpu_hours": lambda hours: f"{format_count(hours)} GPU-hours",
    "target_loss": lambda loss: f"loss {loss:.4g}",
    "inference_tokens": lambda tokens: f"{format_count(tokens)} served",
    "params": lambda params: f"{format_count(params)} parameters",
}


def panels(count: int) -> list[Axes]:
    """The axes of a new figure, up to three in a row. No window opens, and pyplot is untouched."""
    from matplotlib.figure import Figure

    across = 2 if count == 4 else min(count, 3)
    down = -(-count // across)
    figure = Figure((across * PANEL_INCHES[0], down * PANEL_INCHES[1]), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.1, h_pad=0.1)  # type: ignore[union-attr, call-arg]
    return [figure.add_subplot(down, across, index + 1) for index in range(count)]


def save(ax: Axes, path: PathLike) -> None:
    """Write the figure that holds `ax` to a .png, .svg or .pdf file, atomically."""
    suffix = Path(path).suffix.lower().lstrip(".")
    if suffix not in FORMATS:
        raise ValueError(f"{path} must end in .png, .svg or .pdf")
    figure: Any = ax.figure
    with replacing(path) as file:
        figure.savefig(file, format=suffix, dpi=200)


def canvas(ax: Axes | None) -> Axes:
    ax = ax or panels(1)[0]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def table_of(result: Result) -> Columns:
    columns = result.columns() if isinstance(result, Tabular) else result
    return {name: np.asarray(columns[name]) for name in columns}


def rows_of(table: Columns, chosen: np.ndarray) -> Columns:
    return {name: column[chosen] for name, column in table.items()}


def cases(table: Columns, *names: str) -> Iterator[tuple[Columns, str, str]]:
    """The rows, legend text and colour of each combination of those `names` that vary.

    Of more than there are colours, evenly spaced ones are given.
    """
    varying = [name for name in names if name in table and (table[name] != table[name][0]).any()]
    keys = list(dict.fromkeys(zip(*(table[name].tolist() for name in varying), strict=True))) or [
        ()
    ]
    shown = np.linspace(0, len(keys) - 1, min(len(keys), len(COLOURS))).round().astype(int)
    for index, colour in zip(shown, COLOURS, strict=False):
        chosen = np.ones(len(next(iter(table.values()))), bool)
        pairs = list(zip(varying, keys[index], strict=True))
        for name, value in pairs:
            chosen &= table[name] == value
        label = ", ".join(CASES[name](value) for name, value in pairs)
        yield rows_of(table, chosen), label, colour


def draw_line(ax: Axes, rows: Columns, x: str, y: str, label: str, colour: str) -> None:
    """A line or, for rows with quantiles, the middle one inside a band between the outermost."""
    rows = rows_of(rows, np.argsort(rows[x], kind="stable"))
    levels = np.unique(rows.get("quantile", [0.5]))
    low, middle, high = (
        rows_of(rows, rows["quantile"] == level) if "quantile" in rows else rows
        for level in levels[[0, np.abs(levels - 0.5).argmin(), -1]]
    )
    single = len(middle[x]) == 1
    ax.plot(middle[x], middle[y], "o" if single else "-", color=colour, label=label or None)
    if single and np.isfinite(middle[y][0]):
        point = middle[x][0], middle[y][0]
        ax.annotate(format_count(point[1]), point, (8, 0), textcoords="offset points", va="center")
    if len(levels) > 1:
        band = f"{100 * levels[0]:.3g}% to {100 * levels[-1]:.3g}% of the samples"
        named = band in ax.get_legend_handles_labels()[1]
        draw_band(ax, middle[x], low[y], high[y], "" if named else band, colour)


def draw_band(
    ax: Axes, x: np.ndarray, low: np.ndarray, high: np.ndarray, label: str, colour: str
) -> None:
    finite = np.r_[low, high][np.isfinite(np.r_[low, high])]
    if not finite.size:
        return
    high = np.where(np.isposinf(high), ENDLESS * finite.max(), high)
    known = np.isfinite(low) & np.isfinite(high)
    # A point with no neighbour has no area to fill.
    alone = known & ~np.r_[False, known[:-1]] & ~np.r_[known[1:], False]
    style: dict[str, Any] = {"color": colour, "alpha": 0.22, "label": label or None}
    if (known & ~alone).any():
        ax.fill_between(x, low, high, linewidth=0, **style)
        style["label"] = None
    if alone.any():
        ax.vlines(x[alone], low[alone], high[alone], linewidth=8, **style)


def unit_in(table: Columns) -> str:
    """The loss's unit, where a table says and its rows agree."""
    units = set(table.get("loss_unit", ()))
    return units.pop() if len(units) == 1 else ""


def in_unit(label: str, unit: str) -> str:
    return f"{label} ({plot_label(unit)})" if unit else label


def label_axis(ax: Axes, which: str, name: str, values: np.ndarray, unit: str = "") -> None:
    """Name and scale the "x" or "y" axis for a column. Call it once the data is drawn."""
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

    axis = getattr(ax, f"{which}axis")
    axis.set_label_text(in_unit(LABELS[name], unit * name.endswith("loss")))
    above_zero = values[(values > 0) & (values < np.inf)]
    if name.endswith("loss") or not len(above_zero):
        return
    set_scale = getattr(ax, f"set_{which}scale")
    if (values == 0).any():
        first, last = np.floor(np.log10([above_zero.min(), above_zero.max()]))
        # Zero stands as far from the first tick as the ticks do from each other.
        stride = max(1, np.ceil((last - first + 1) / MOST_TICKS))
        set_scale("symlog", linthresh=10**first, linscale=stride)
        getattr(ax, f"set_{which}lim")(0, 1.3 * above_zero.max())
        axis.set_ticks([0, *10 ** np.arange(first, last + 1, stride)])
        axis.set_ticks([], minor=True)
    else:
        set_scale("log")
        ax.autoscale_view()
        decades = np.ptp(np.log10(axis.get_view_interval()))
        steps = (1, 2, 5) if decades < 1.7 else (1, 3) if decades < 3 else (1,)
        axis.set_major_locator(
            MaxNLocator(5, steps=[1, 2, 5, 10])
            if decades < 0.9
            else LogLocator(subs=steps, numticks=7)
        )
    text = format_scientific if name in ("budget", "total_flops") else format_count
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value)))
    axis.set_minor_formatter(NullFormatter())


def finish(ax: Axes) -> Axes:
    """Puts any legend above the axes, where it hides nothing, and under any title."""
    labels = ax.get_legend_handles_labels()[1]
    if labels:
        title = ax.get_title()
        ax.set_title("")
        ax.legend(
            title=title or None,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=1 if max(map(len, labels)) > 26 else 2,
            alignment="left",
            fontsize="small",
            frameon=False,
            borderaxespad=0.2,
            columnspacing=1,
        )
    return ax
