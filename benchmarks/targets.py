"""The speed targets. Each is a ratio of two times, for the same work, in one run."""

from typing import NamedTuple


class Target(NamedTuple):
    ours: str
    baseline: str
    faster: float | None = None  # At least this many times as fast as the baseline.
    within: float | None = None  # At most this many times as slow.
    platform: str | None = "cpu"  # Where the target applies. The ratio is shown everywhere.


TARGETS = [
    Target("exact", "Numba, budget", faster=2.5),
    Target("exact", "NumPy formulas", faster=3),
    Target("exact", "loop of argmins", platform=None),
    Target("exact, float64", "NumPy formulas, float64", faster=3),
    Target("exact, no T", "writing the outputs", within=1.5),
    Target("exact", "writing the outputs", within=2, platform="gpu"),
    Target("sweep", "Numba, budget", platform=None),
    Target("sweep", "vmap of argmin", faster=60, platform="gpu"),
    Target("gradient", "Numba, budget", platform=None),
    Target("target loss", "Numba, target loss", faster=2),
    Target("target loss", "exact", within=2),
    Target("capped", "exact", within=2),
    Target("priced", "exact", within=2),
    Target("nested vmap", "exact", within=1.2),
    Target("grad", "exact", within=3),
    Target("scalar call", "plain Python", platform=None),
    Target("1,000 budgets", "NumPy, 1,000 budgets", platform=None),
    Target("1,000 budgets, under jit", "NumPy, 1,000 budgets", platform=None),
    Target("bands", "Numba bands", faster=2),
    Target("bands", "NumPy bands", faster=8),
    Target("billion-cell bands", "NumPy bands", faster=8),
    Target("billion-cell bands", "bands", within=1.25),
    Target("million-sample bands", "NumPy bands", platform=None),
    Target("drivers, samples", "bands", within=10),
    Target("drivers, ranges", "bands", within=10),
    Target("robust size", "bands", within=4),
    Target("robust size, quantile", "bands", within=8),
    Target("bands, attention", "bands", within=4),
    Target("robust size, attention", "bands, attention", platform=None),
    Target("bands, per-sample loads", "bands", within=1.3),
    Target("exact, coupled", "exact, a million", within=1.3),
    Target("bands, coupled", "bands, a million", within=1.3),
    Target("own law, budget", "evaluating the own law", within=25),
    Target("own law, target loss", "evaluating the own law", within=50),
    Target("own law, regret", "evaluating the own law", within=50),
    Target("own law, regret for a target", "evaluating the own law", within=50),
    Target("own form, point fit", "SciPy least_squares", faster=5),
    Target("default fit, 4,000 samples", "4,000 resamples", within=1),
    Target("default fit, per row of 20,000", "default fit, per row of 2,500", within=1.25),
    Target("isoflop, 1,000 resamples", "default fit", within=2),
    Target("next runs, 1,000 candidates", "default fit", within=2),
    Target("speedup", "bands of one recipe", within=3),
    Target("point fit", "least_squares, same starts", faster=2),
    Target("4,000 resamples", "loop of SciPy BFGS", faster=50),
    Target("4,000 resamples", "simple-scaling-laws", faster=14),
    Target("fit, per row of 20,000", "fit, per row of 2,500", within=1.25),
    Target("jaxchin fit, first run", "simple-scaling-laws", faster=1),
    Target("jaxchin fit", "simple-scaling-laws", faster=2),
    Target("jaxchin --help", "import jax", within=0.5),
    Target("jaxchin optimal", "start JAX", within=2),
    Target("jaxchin optimal, first run", "start JAX", platform=None),
    Target("jaxchin sensitivity", "start JAX", within=3),
    Target("jaxchin sensitivity, first run", "start JAX", within=2.5),
    Target("jaxchin plan", "jaxchin sensitivity", within=1.5),
    Target("jaxchin plan, first run", "jaxchin sensitivity, first run", platform=None),
    Target("read CSV", "pandas read_csv", within=2),
    Target("write CSV", "pandas to_csv", faster=5),
]


def duration(seconds):
    unit, scale = next(
        pair
        for pair in (("s", 1), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9), ("ps", 0))
        if seconds >= pair[1]
    )
    return f"{seconds / (scale or 1e-12):.3g} {unit}"


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def table_of_ratios(seconds, compiles, platform):
    rows = [("ours", "each", "compile", "baseline", "each", "ratio", "target", "")]
    for target in TARGETS:
        if not {target.ours, target.baseline} <= seconds.keys():
            continue
        slower = seconds[target.ours] / seconds[target.baseline]
        as_slower = target.within or (not target.faster and slower > 1)
        ratio = f"{times(slower)} the time" if as_slower else f"{times(1 / slower)} as fast"
        goal = verdict = ""
        if target.platform == platform:
            goal = f"<= {times(target.within)}" if target.within else f">= {times(target.faster)}"
            verdict = "met" if slower <= (target.within or 1 / target.faster) else "MISSED"
        compiling = f"{compiles[target.ours]:.1f} s" if target.ours in compiles else ""
        ours, baseline = (duration(seconds[name]) for name in target[:2])
        rows.append((target.ours, ours, compiling, target.baseline, baseline, ratio, goal, verdict))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
