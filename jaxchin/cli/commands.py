"""Each command's options and help. The module of the same name runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from jaxchin.cli import values
from jaxchin.cli.options import (
    REPEATABLE,
    Budgets,
    Caps,
    Goal,
    Laws,
    Output,
    Plot,
    Prices,
    RunsFile,
    Sampling,
    Seed,
    Serving,
    Spending,
    argument,
    flag,
    one_of,
    option,
)

MODEL = "A name (GPT-3, Gopher, Chinchilla, LLaMA-7B) or PARAMS:TOKENS, such as 8B:15T."
ANALYSES = ("bands", "size", "drivers", "elasticities", "regret", "solves", "speedup")


@dataclass(kw_only=True)
class Optimal(Output, Prices, Caps, Goal, Serving, Laws, Budgets):
    """The best model size and token count for a budget or a target loss.

    \b
    jaxchin optimal 5.76e23
    jaxchin optimal 5.76e23 --inference-tokens 1T,10T --law paper
    jaxchin optimal 1e24 --max-tokens 1T --check
    jaxchin optimal --match Gopher --params 20B,40B
    jaxchin optimal --dollars 1M --peak-flops 1e15 --utilisation 40% --price 2
    """

    match: Annotated[str | None, option(str, "MODEL", f"Target the loss of a model. {MODEL}")] = (
        None
    )
    params: Annotated[
        list[values.Size] | None,
        option(
            values.sizes,
            "LIST",
            "With --target-loss or --match, show the tokens that these model sizes need to get "
            "there.",
        ),
    ] = None
    method: Annotated[
        Literal["exact", "sweep", "gradient"] | None,
        one_of(
            "How to find the optimum. All three give the same answer.  [default: exact]",
            "exact",
            "sweep",
            "gradient",
        ),
    ] = None
    check: Annotated[bool, flag("--check", "Run all three solvers, and fail if they disagree.")] = (
        False
    )
    plot: Plot = None


@dataclass(kw_only=True)
class Sensitivity(Output, Prices, Sampling, Caps, Goal, Serving, Laws, Budgets):
    """How sure the optimum is, why, and what size to train.

    With no budget, it covers 1e20 to 1e26 FLOPs.

    \b
    jaxchin sensitivity
    jaxchin sensitivity --samples posterior.csv --budgets 1e21,5.76e23,1e26
    jaxchin sensitivity --vary alpha=0.3:0.4 --vary beta=0.3:0.4 --show drivers
    jaxchin sensitivity --budgets 1e24 --params 70B,200B
    jaxchin sensitivity --law law.json --budgets 1e19:1e27:64 --out bands.csv
    """

    samples: Annotated[
        list[str] | None,
        option(
            str,
            "FILE",
            "A table of samples, with columns E, A, B, alpha, beta and maybe k. Repeat it for "
            "several chains.",
        ),
        REPEATABLE,
    ] = None
    quantiles: Annotated[
        Sequence[float], option(values.shares, "LIST", "The quantiles over the samples to report.")
    ] = (0.05, 0.5, 0.95)
    show: Annotated[
        list[str] | None,
        option(
            lambda text: [*map(values.choice(*ANALYSES), text.split(","))],
            "LIST",
            f"Any of {', '.join(ANALYSES)}.  [default: bands, and in a table the size]",
        ),
    ] = None
    params: Annotated[
        list[values.Size] | None,
        option(
            values.sizes,
            "LIST",
            "Show the loss and the compute that training these sizes would give up against the "
            "optimum.",
        ),
    ] = None
    regret_quantile: Annotated[
        float | None,
        option(
            values.share,
            "SHARE",
            "Choose the size that gives up least at this quantile of the samples, such as 90%, "
            "and not on average.",
        ),
    ] = None
    plot: Plot = None
    distributed: Annotated[
        bool, flag("--distributed", "Join the other processes of a Slurm or Open MPI job.")
    ] = False
    coordinator: Annotated[
        str | None,
        option(
            str,
            "HOST:PORT",
            "Share the job with processes that you start yourself. This is the address of process "
            "0.",
        ),
    ] = None
    processes: Annotated[
        int | None,
        option(values.count, "N", "With --coordinator, the number of processes in the job."),
    ] = None
    process_id: Annotated[
        int | None, option(values.whole, "N", "This process's number among them, counted from 0.")
    ] = None


@dataclass(kw_only=True)
class Plan(Output, Sampling, Prices, Caps, Spending, Serving, Laws, Budgets):
    """From a cluster to a run that can be launched: its shape, schedule, loss and risk.

    \b
    jaxchin plan --gpus 512 --gpu H100 --days 30 --utilisation 40% --context 8k
    jaxchin plan 1e23 --inference-tokens 2T --like config.json --law law.json --format json
    jaxchin plan 1e23 --vary served=1T:10T
    """

    like: Annotated[
        str | None,
        option(
            str,
            "FILE",
            "Keep the proportions and vocabulary of this config.json.  [default: Llama 3 8B's]",
        ),
    ] = None


@dataclass(kw_only=True)
class Fit(Output, RunsFile):
    """Fit the law to your own runs, with samples and a backtest.

    \b
    jaxchin fit runs.csv --out law.json --plot fit.png
    jaxchin fit runs.csv --loss-column val_loss --where dataset=c4 --fix E=1.7
    jaxchin fit runs.csv --by corpus --baseline c4 --budgets 1e21,1e23
    """

    writes_results = False
    files: Annotated[
        list[str],
        argument(
            str,
            "FILE",
            "Runs as CSV, TSV, Markdown, JSON, JSON Lines, Parquet or xlsx. - is standard input.",
        ),
        REPEATABLE,
    ]
    out: Annotated[
        str | None,
        option(values.file_ending(".json"), "FILE", "Save the law as JSON, for any --law."),
    ] = None
    form: Annotated[
        str | None,
        one_of(
            "The law's form.  [default: coupled, or with --method hoffmann, chinchilla]",
            *("coupled", "chinchilla", "farseer", "repeated", "compute"),
        ),
    ] = None
    method: Annotated[
        str | None,
        one_of(
            "forecast is built to predict runs larger than yours, and its samples include the "
            "error of the law's form. hoffmann is the Chinchilla paper's Huber fit, with a "
            "bootstrap.  [default: forecast]",
            *("forecast", "hoffmann"),
        ),
    ] = None
    by: Annotated[
        str | None,
        option(str, "NAME", "Fit each value of this column, such as a corpus, and compare them."),
    ] = None
    baseline: Annotated[
        str | None,
        option(
            str,
            "VALUE",
            "With --by, the value that the others are compared with.  [default: the first]",
        ),
    ] = None
    budgets: Annotated[
        list[float] | None,
        option(
            values.positives,
            "LIST",
            "The FLOPs at which --by compares recipes, or at which a law of compute alone "
            "forecasts the loss.",
        ),
    ] = None
    counts: Annotated[
        Literal["total", "active", "non-embedding"] | None,
        one_of(
            "Which parameters the size counts, if its column's name does not say.",
            "total",
            "active",
            "non-embedding",
        ),
    ] = None
    delta: Annotated[
        float | None,
        option(values.positive, "X", "Huber's threshold, for --method hoffmann.  [default: 0.001]"),
    ] = None
    least_squares: Annotated[
        bool, flag("--least-squares", "Use --method hoffmann with squares in place of Huber.")
    ] = False
    fix: Annotated[
        list[tuple[str, float]] | None,
        option(
            values.assignment,
            "NAME=X",
            "Hold a coefficient at a value, such as E=1.7, and fit the rest. Repeatable.",
        ),
        REPEATABLE,
    ] = None
    tie_exponents: Annotated[bool, flag("--tie-exponents", "Make beta equal alpha.")] = False
    samples: Annotated[
        int,
        option(
            values.whole,
            "N",
            "Samples of the law; 0 for the point fit alone.",
            "--samples",
            "--draws",
        ),
    ] = 1000
    seed: Seed = 0
    plot: Plot = None


@dataclass(kw_only=True)
class Isoflop(Output, RunsFile):
    """The best size on each IsoFLOP slice of your runs, with no law assumed.

    \b
    jaxchin isoflop runs.csv --budgets 1e24 --plot slices.png
    """

    files: Annotated[list[str], argument(str, "FILE", "Runs, as for `jaxchin fit`."), REPEATABLE]
    budgets: Annotated[
        list[float] | None,
        option(values.positives, "LIST", "Extrapolate the best size to these budgets, in FLOPs."),
    ] = None
    floor: Annotated[
        float | None,
        option(
            values.load,
            "LOSS",
            "For runs that share one tokens-per-parameter ratio, fix the irreducible loss E.",
        ),
    ] = None
    samples: Annotated[int, option(values.count, "N", "Resamples for the intervals.")] = 1000
    seed: Seed = 0
    plot: Plot = None


@dataclass(kw_only=True)
class Next(Output, Caps, RunsFile):
    """Which runs to buy next, to be surer of the size and the loss at a target budget.

    \b
    jaxchin next runs.csv --spend 3e20 --budgets 1e24
    jaxchin next --spend 1e20 --budgets 1e23 --max-params 1B
    """

    files: Annotated[
        list[str] | None,
        argument(str, "FILE", "The runs so far. With none, it lays out a first ladder."),
        REPEATABLE,
    ] = None
    spend: Annotated[
        float | None, option(values.positive, "FLOPS", "The most that the new runs may cost.")
    ] = None
    budgets: Annotated[
        float | None,
        option(values.positive, "FLOPS", "The budget of the run to plan.", "--budgets", "--budget"),
    ] = None
    candidates: Annotated[
        str | None,
        option(str, "FILE", "A table of sizes and tokens to choose from.  [default: a grid]"),
    ] = None
    plot: Plot = None


@dataclass(kw_only=True)
class Predict(Output, Prices, Serving, Laws):
    """What a given model costs, and the loss that it reaches.

    \b
    jaxchin predict 70B 1.4T
    jaxchin predict config.json 15T --context 8192
    jaxchin predict Gopher --law paper
    jaxchin predict 13B/47B 1T --experts 8
    """

    params: Annotated[
        str,
        argument(
            str,
            "PARAMS",
            "Sizes, a model's name or a config.json. For experts, write ACTIVE/TOTAL.",
        ),
    ]
    tokens: Annotated[
        list[float] | None, argument(values.positives, "TOKENS", "Training tokens.")
    ] = None
    level: Annotated[
        float,
        option(
            values.share,
            "SHARE",
            "The share of runs that a fitted law's forecast interval should hold.",
        ),
    ] = 0.9


@dataclass(kw_only=True)
class Bowl(Output, Serving, Laws, Budgets):
    """The loss at each model size along a fixed budget.

    \b
    jaxchin bowl 5.76e23 --params 1B,20B,72B,200B,2T
    jaxchin bowl 1e19:1e23:5 --plot bowls.pdf
    """

    params: Annotated[
        list[values.Size] | None,
        option(values.sizes, "LIST", "The model sizes to show.  [default: around the optimum]"),
    ] = None
    runs: Annotated[
        str | None, option(str, "FILE", "Draw these runs on the law's bowls, beside the figure.")
    ] = None
    plot: Plot = None


@dataclass(kw_only=True)
class Compare(Output, Serving, Laws):
    """Models and rules of thumb against the optimum: loss given up and compute wasted.

    \b
    jaxchin compare
    jaxchin compare Gopher Chinchilla 8B:15T --inference-tokens 10T
    jaxchin compare --budgets 5.76e23 --law refit --law paper
    """

    models: Annotated[list[str] | None, argument(str, "MODELS...", MODEL), REPEATABLE] = None
    budgets: Annotated[
        list[float] | None,
        option(
            values.positives,
            "LIST",
            "The FLOPs to spend by each rule of thumb.  [default: 5.76e23]",
        ),
    ] = None
    tokens_per_param: Annotated[
        float, option(values.positive, "X", "The tokens per parameter of the fixed-ratio rule.")
    ] = 20.0


@dataclass(kw_only=True)
class Presets(Output):
    """The published laws that --law takes by name.

    \b
    jaxchin presets --format json
    """


COMMANDS = (Optimal, Sensitivity, Plan, Fit, Isoflop, Next, Predict, Bowl, Compare, Presets)
