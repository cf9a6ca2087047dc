"""Options that several commands share."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import typer

from jaxchin.cli import values

# Marks an option that may be given several times.
REPEATABLE = "repeatable"
# The library's arguments that its messages name, where they are not in a user's quoted text.
ARGUMENTS = re.compile(
    r"(?<![\w'/.-])((?:params|tokens|loss|flops|unique_tokens)_column|drop_missing|best_per_cell|"
    r"tie_exponents)(?![\w'/]|\.\w)"
)


def with_flags(message: str) -> str:
    """A message from the library, with the flag in place of each argument that it names."""
    message = re.sub(r'method "(forecast|hoffmann|exact)"', r"--method \1", message)
    message = re.sub(r'units=\{"(\w+)": "(\w+)"\}', r"--unit \1=\2", message)
    message = re.sub(
        r'\b(where|by)="(.*?)"', lambda given: f"--{given[1]} {shlex.quote(given[2])}", message
    )
    message = message.replace("best_per_cell=False", "--all-rows")
    return ARGUMENTS.sub(lambda name: "--" + name[0].replace("_", "-"), message)


def option(parse: Callable[[str], Any], metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, parser=values.parser(parse), metavar=metavar, help=help)


def argument(parse: Callable[[str], Any], metavar: str, help: str) -> Any:
    return typer.Argument(
        parser=values.parser(parse), metavar=metavar, help=help, show_default=False
    )


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help, show_default=False)


def one_of(help: str, *names: str) -> Any:
    return option(values.choice(*names), "|".join(names), help)


Plot = Annotated[
    str | None,
    option(values.file_ending(".png", ".svg", ".pdf"), "FILE", "Draw a PNG, SVG or PDF figure."),
]
Seed = Annotated[int, option(values.whole, "N", "Seeds the random draws.")]


@dataclass(kw_only=True)
class Output:
    # Whether --out takes the results, and so must agree with --format.
    writes_results: ClassVar[bool] = True
    format: Annotated[str, one_of("How to print the results.", "table", "csv", "json")] = "table"
    out: Annotated[
        str | None,
        option(
            values.file_ending(".csv", ".json", ".parquet"),
            "FILE",
            "Write the results to a CSV, JSON or Parquet file.",
        ),
    ] = None
    device: Annotated[
        str,
        one_of(
            "Where to compute. auto uses a GPU only if the job is large enough to repay starting "
            "it.",
            "auto",
            "cpu",
            "gpu",
        ),
    ] = "auto"


@dataclass(kw_only=True)
class Budgets:
    leading: Annotated[
        list[float] | None,
        argument(
            values.positives,
            "BUDGETS",
            "FLOPs: 5.76e23, a list such as 1e21,1e22, or a log-spaced range LO:HI:COUNT.",
        ),
    ] = None
    budgets: Annotated[
        list[float] | None,
        option(values.positives, "LIST", "The budgets in FLOPs, in place of the argument BUDGETS."),
    ] = None

    def __post_init__(self) -> None:
        if self.leading and self.budgets:
            raise ValueError("give the budgets once: as the argument, or with --budgets")
        self.budgets = self.budgets or self.leading


@dataclass(kw_only=True)
class Laws:
    law: Annotated[
        list[str] | None,
        option(
            str,
            "LAW",
            "A preset's name, a file from `fit --out`, or E,A,B,alpha,beta with an optional k. "
            "Repeat it to see several.  [default: refit]",
            "--law",
        ),
        REPEATABLE,
    ] = None
    experts: Annotated[
        int | None,
        option(
            values.count,
            "N",
            "Plan a mixture of this many experts, by the law of Ludziejewski et al. 2025. Sizes "
            "are then active parameters.",
        ),
    ] = None
    unique_tokens: Annotated[
        float | None,
        option(
            values.positive,
            "COUNT",
            "How many distinct tokens you have. Training past that repeats them, which the law "
            "then discounts.",
        ),
    ] = None


@dataclass(kw_only=True)
class Serving:
    inference_tokens: Annotated[
        list[float] | None,
        option(
            values.loads,
            "LIST",
            "The tokens that the model will serve over its life. The more there are, the smaller "
            "the best model.",
        ),
    ] = None
    context: Annotated[
        int | None,
        option(
            values.context,
            "TOKENS",
            "The context length, such as 8192 or 8k. Give it to count attention's FLOPs, which "
            "6ND leaves out.",
        ),
    ] = None
    budget_covers: Annotated[
        Literal["lifetime", "training"] | None,
        one_of(
            "Whether the budget pays for serving.  [default: lifetime, or with --gpus, training]",
            *("lifetime", "training"),
        ),
    ] = None


@dataclass(kw_only=True)
class Prices:
    gpu: Annotated[
        str | None,
        option(
            str,
            "NAME",
            "The accelerator, which sets --peak-flops: A100, H100, H200, B200, v4, v5e, v5p or "
            "v6e.",
        ),
    ] = None
    peak_flops: Annotated[
        list[float] | None,
        option(
            values.positives,
            "LIST",
            "A GPU's peak FLOP/s. This, --utilisation and --price each take one value, "
            "two (training, serving) or three (training, prefill, decode).",
        ),
    ] = None
    utilisation: Annotated[
        list[float] | None,
        option(
            values.shares,
            "LIST",
            "The share of the peak FLOP/s that you reach (MFU), such as 40%.",
            "--utilisation",
            "--utilization",
        ),
    ] = None
    price: Annotated[
        list[float] | None, option(values.money, "LIST", "Dollars for a GPU-hour.")
    ] = None
    prompt_tokens: Annotated[
        float | None,
        option(
            values.load,
            "COUNT",
            "The prompt tokens that the model will read over its life (prefill).",
        ),
    ] = None
    output_tokens: Annotated[
        float | None,
        option(
            values.load, "COUNT", "The tokens that the model will generate over its life (decode)."
        ),
    ] = None


@dataclass(kw_only=True)
class Spending:
    dollars: Annotated[list[float] | None, option(values.money, "LIST", "A budget in dollars.")] = (
        None
    )
    gpu_hours: Annotated[
        list[float] | None, option(values.positives, "LIST", "A budget in GPU-hours.")
    ] = None
    gpus: Annotated[
        int | None,
        option(
            values.count,
            "N",
            "The number of GPUs in your cluster. With --days, it sets the budget.",
        ),
    ] = None
    days: Annotated[
        list[float] | None, option(values.positives, "LIST", "The days that the cluster runs for.")
    ] = None


@dataclass(kw_only=True)
class Goal(Spending):
    target_loss: Annotated[
        list[float] | None,
        option(
            values.positives,
            "LIST",
            "In place of a budget, find the cheapest way to reach this loss.",
        ),
    ] = None


@dataclass(kw_only=True)
class Sampling:
    vary: Annotated[
        list[tuple[str, tuple[float, float]]] | None,
        option(
            values.stated_range,
            "NAME=LO:HI",
            "State your own uncertainty as a range, such as alpha=0.3:0.4 or served=1T:10T. NAME "
            "is a coefficient, served, utilisation or price. Repeatable.",
        ),
        REPEATABLE,
    ] = None
    pin: Annotated[
        list[str] | None,
        option(
            values.coefficient,
            "A|B",
            "Hold A or B fixed while --vary moves its exponent. Otherwise it moves too, so that "
            "the law still fits its runs.",
        ),
        REPEATABLE,
    ] = None
    draws: Annotated[int | None, option(values.count, "N", "Samples to draw.  [default: 4096]")] = (
        None
    )
    seed: Seed = 0
    waste: Annotated[
        float, option(values.share, "SHARE", "The share of the compute that a safe size may waste.")
    ] = 0.05
    probability: Annotated[
        float,
        option(
            values.share,
            "SHARE",
            "The share of samples in which a safe size must stay within --waste, and in which a "
            "plan must reach --target-loss.",
        ),
    ] = 0.9


@dataclass(kw_only=True)
class Caps:
    max_params: Annotated[
        values.Size | None, option(values.size, "SIZE", "The largest model allowed.")
    ] = None
    max_tokens: Annotated[
        float | None, option(values.positive, "COUNT", "The most training tokens allowed.")
    ] = None


@dataclass(kw_only=True)
class RunsFile:
    params_column: Annotated[str | None, option(str, "NAME", "The column of parameter counts.")] = (
        None
    )
    tokens_column: Annotated[str | None, option(str, "NAME", "The column of token counts.")] = None
    loss_column: Annotated[str | None, option(str, "NAME", "The column of losses.")] = None
    flops_column: Annotated[str | None, option(str, "NAME", "The column of training compute.")] = (
        None
    )
    weights_column: Annotated[
        str | None,
        option(
            str, "NAME", "The column of weights, which say how much each run counts in the fit."
        ),
    ] = None
    unique_tokens_column: Annotated[
        str | None, option(str, "NAME", "The column of unique tokens, for repeated data.")
    ] = None
    groups_column: Annotated[
        str | None,
        option(
            str,
            "NAME",
            "The column that names each row's training run. Checkpoints of one run are then not "
            "counted as independent evidence.",
        ),
    ] = None
    unit: Annotated[
        list[tuple[str, str]] | None,
        option(
            values.stated_unit,
            "NAME=UNIT",
            "A column's unit, if its name does not give it: params=M, tokens=B, flops=1e18 or "
            "loss=perplexity. Repeatable.",
        ),
        REPEATABLE,
    ] = None
    where: Annotated[
        list[str] | None,
        option(str, "CONDITION", "Keep rows such as dataset=rpj or 'params>=100M'. Repeatable."),
        REPEATABLE,
    ] = None
    drop_missing: Annotated[bool, flag("--drop-missing", "Leave out rows with empty cells.")] = (
        False
    )
    best_per_cell: Annotated[
        bool | None,
        flag(
            "--best-per-cell/--all-rows",
            "Keep only the lowest loss at each size and token count, or keep every row.  "
            "[default: the best, if the table sweeps a hyperparameter]",
        ),
    ] = None
    drop_worst: Annotated[int, option(values.whole, "N", "Leave out the N highest losses.")] = 0
