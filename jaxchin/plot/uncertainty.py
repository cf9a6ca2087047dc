"""What drives the spread, and what it may cost."""

import numpy as np

from jaxchin.core.tabular import Columns
from jaxchin.plot.canvas import (
    CASES,
    COLOURS,
    Axes,
    Result,
    canvas,
    cases,
    draw_band,
    draw_line,
    finish,
    label_axis,
    rows_of,
    table_of,
    unit_in,
)
from jaxchin.plot.optima import goal_of

SYMBOLS = {"alpha": "\u03b1", "beta": "\u03b2", "inference_tokens": "T"}
OUTPUTS = {"params": "N", "tokens": "D", "tokens_per_param": "D/N", "total_flops": "compute"}


def drivers(result: Result, ax: Axes | None = None) -> Axes:
    """Each coefficient's share of the variance, at the last grid point of a `Drivers`."""
    ax, table = canvas(ax), table_of(result)
    kinds = {"first_order": "knowing it removes", "total": "total, with interactions"}
    rows = _bars(ax, table, "coefficient", {k: v for k, v in kinds.items() if k in table})
    ax.set_xlabel(f"Share of the variance of ln {OUTPUTS.get(rows['of'][0], 'loss')}")
    ax.set_xlim(0, 1.02)
    ax.xaxis.set_major_formatter("{x:.0%}")
    return finish(ax)


def elasticities(result: Result, ax: Axes | None = None) -> Axes:
    """The response of N, D and the loss to each input, at the last grid point."""
    ax = canvas(ax)
    _bars(ax, table_of(result), "input", {"params": "N", "tokens": "D", "loss": "loss"})
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_xlabel("Percent change for 1% more of the input")
    return finish(ax)


def _bars(ax: Axes, table: Columns, names: str, series: dict[str, str]) -> Columns:
    rows = {name: column[-len(set(table[names])) :] for name, column in table.items()}
    places, height = np.arange(len(rows[names])), 0.8 / len(series)
    for index, (column, label) in enumerate(series.items()):
        offset = (index + 0.5) * height - 0.4
        error = rows.get(f"{column}_error")
        ax.barh(
            places + offset, rows[column], height, xerr=error, color=COLOURS[index], label=label
        )
    ax.set_yticks(places, [SYMBOLS.get(name, name.replace("_", " ")) for name in rows[names]])
    ax.invert_yaxis()
    asked = [
        CASES[name](rows[name][0]) for name in (goal_of(rows), "inference_tokens") if rows[name][0]
    ]
    ax.set_title("At " + ", ".join(asked), fontsize="medium")
    return rows


def regret(result: Result, ax: Axes | None = None) -> Axes:
    """The compute wasted in a `Regret`, against the size."""
    ax, table = canvas(ax), table_of(result)
    for rows, label, colour in cases(table, "law", goal_of(table), "inference_tokens"):
        draw_line(ax, rows, "params", "compute_wasted", label, colour)
    label_axis(ax, "x", "params", table["params"])
    ax.set_ylabel("Share of compute wasted")
    ax.set_ylim(0, None)
    ax.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.3g}%")
    return finish(ax)


def safe_sizes(result: Result, ax: Axes | None = None) -> Axes:
    """The safe range of a `RobustSize`, as multiples of the size to train."""
    ax, table = canvas(ax), table_of(result)
    table = rows_of(table, table["quantile"] == table["quantile"][0])
    goal = goal_of(table)
    one_goal = (table[goal] == table[goal][0]).all() and len(table[goal]) > 1
    along, other = ("inference_tokens", goal) if one_goal else (goal, "inference_tokens")
    for rows, label, colour in cases(table, "law", other):
        rows = rows_of(rows, np.argsort(rows[along]))
        low, high = (rows[end] / rows["params"] for end in ("smallest", "largest"))
        draw_band(ax, rows[along], low, high, label or "safe sizes", colour)
        if len(unsafe := rows[along][np.isnan(low)]):
            text = f"{label}: none safe" if label else "no size is safe"
            ax.plot(unsafe, np.ones(len(unsafe)), "x", color=colour, label=text, zorder=3)
    ends = np.array([table[along].min(), table[along].max()])
    ax.plot(ends, [1, 1], "_-", color="black", linewidth=1, label="size to train")
    label_axis(ax, "x", along, table[along], unit_in(table))
    ax.set_ylabel("Multiple of the size to train")
    return finish(ax)
