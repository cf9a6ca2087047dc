"""A reading is confirmed by a table's values: units, structure and other programs' exports."""

import datetime
import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxchin as jc
from tests import oracles

LAW = jc.Law(1.6, 300, 900, 0.32, 0.33)
N, D = map(np.ravel, np.meshgrid([1e8, 3e8, 1e9, 3e9], [2e9, 6e9, 2e10, 6e10]))
L = oracles.loss(LAW, N, D)
CLEAN = {"params": N, "tokens": D, "loss": L}


@pytest.fixture
def saved(tmp_path):
    def save(columns):
        pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"

    return save


def assert_clean(runs):
    assert_allclose([runs.params, runs.tokens, runs.loss], [N, D, L], 1e-9)


@pytest.mark.parametrize(
    ("replaced", "name", "values"),
    [
        ("params", "params (thousands)", N / 1e3),
        ("params", "params (M, non-embedding)", N / 1e6),
        ("params", "N (10^6)", N / 1e6),
        ("params", "top_k_params", N),
        ("tokens", "Millions of tokens", D / 1e6),
        ("tokens", "FLOPs (1e18)", 6 * N * D / 1e18),
        ("tokens", "PFLOP-days", 6 * N * D / 8.64e19),
        ("tokens", "compute (PF-days)", 6 * N * D / 8.64e19),
        ("tokens", "petaflop/s-days", 6 * N * D / 8.64e19),
        ("tokens", "tokens (x1000)", D / 1e3),
        ("tokens", "tokens ('000)", D / 1e3),
        ("tokens", "D (\u00d710\u2079)", D / 1e9),
        ("params", "params (100M)", N / 1e8),
        ("params", "log10(N)", np.log10(N)),
        ("params", "log_params", np.log(N)),
        ("tokens", "total_flos", 6 * N * D),
        ("loss", "val_ppl", np.exp(L)),
        ("loss", "ln(loss)", np.log(L)),
        ("loss", "loss (perplexity)", np.exp(L)),
    ],
)
def test_units_in_names(saved, replaced, name, values):
    others = {key: column for key, column in CLEAN.items() if key != replaced}
    assert_clean(jc.read_runs(saved(others | {name: values})))


@pytest.mark.parametrize(
    "columns",
    [
        CLEAN | {"reduction": "mean"},
        CLEAN | {"train_tokens": D},
        CLEAN | {"data": "web"},
        CLEAN | {"max_tokens": 2048, "params (B)": N / 1e9, "ppl": np.exp(L), "z_loss": 1e-4},
        {"params.lr": 3e-4, "params.d_model": 960, "params.tokens": D}
        | {"metrics.model_size": N, "metrics.val_loss": L},
    ],
)
def test_other_columns_do_not_get_in_the_way(saved, columns):
    assert_clean(jc.read_runs(saved(columns)))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"params": N, "flop_multiplier": D / 2e9, "loss": L}, "recognised as the tokens"),
        ({"params": N, "compute": D / 2e9, "loss": L}, "no real run"),
        (CLEAN | {"tokens": D / 1e3}, "tokens may be in another unit"),
        ({"params": N, "tokens (GB)": D / 1e3, "loss": L}, "seems to count gb"),
        ({"params (lakh)": N / 1e5, "tokens": D, "loss": L}, "unit that is not known"),
        (CLEAN | {"params": N / 1e9}, "no real run"),
        ({"params": N, "tokens": D, "loss (ppl)": L}, "a loss or a perplexity"),
    ],
)
def test_values_that_contradict_a_name_are_refused(saved, columns, cause):
    with pytest.raises(ValueError, match=cause):
        jc.read_runs(saved(columns))


@pytest.mark.parametrize("limit", ["1", "1B", "1e9", "1000M"])
def test_a_filter_sees_the_unit(saved, limit):
    path = saved({"params (B)": N / 1e9, "tokens": D, "loss": L})
    assert_array_equal(jc.read_runs(path, where=f"params (B)<={limit}").params, N[N <= 1e9])


def test_counts_that_differ_by_a_batch_are_one_cell(saved):
    worse = {"params": N, "tokens": D + 2**20, "loss": L * 1.02}
    path = saved({name: np.r_[CLEAN[name], worse[name]] for name in CLEAN})
    assert_clean(jc.read_runs(path, best_per_cell=True))


@pytest.mark.parametrize("name", ["model", "run_name"])
@pytest.mark.parametrize("repeated", [[], [3]])
def test_checkpoints_are_grouped(saved, name, repeated):
    size, step = map(np.ravel, np.meshgrid([1e8, 3e8, 1e9], 1000 * np.arange(1, 9)))
    columns = {name: [f"m{n:g}" for n in size], "step": step, "params": size, "tokens": 1e6 * step}
    table = pd.DataFrame(columns).assign(loss=oracles.loss(LAW, size, 1e6 * step))
    assert len(set(jc.read_runs(saved(table.iloc[[*range(24), *repeated]])).groups)) == 3


def test_recipes_are_never_mixed_unasked(saved):
    twice = {name: np.tile(column, 2) for name, column in CLEAN.items()}
    twice["loss"] = twice["loss"] * np.random.default_rng(0).lognormal(0, 0.003, 32)
    assert len(jc.read_runs(saved(twice | {"seed": np.repeat(["a", "b"], 16)})).loss) == 32
    twice["loss"][16:] *= 1.02
    path = saved(twice | {"corpus": np.repeat(["web", "code"], 16)})
    with pytest.raises(ValueError, match='by="corpus"'):
        jc.read_runs(path)
    assert len(jc.read_runs(path, where="corpus=web").loss) == 16
    assert len(jc.read_runs(path, by="").loss) == 32


def test_markdown_and_json_keyed_by_run(tmp_path):
    rows = [f"| {n} | {d} | **{loss}** |" for n, d, loss in zip(N, D, L, strict=True)]
    (tmp_path / "a.md").write_text("\n".join(["| N | D | loss |", "|---:|:--|---|", *rows]))
    assert_clean(jc.read_runs(tmp_path / "a.md"))
    for orient in ("index", "columns"):
        pd.DataFrame(CLEAN).to_json(tmp_path / "a.json", orient=orient, double_precision=15)
        assert_clean(jc.read_runs(tmp_path / "a.json"))


@pytest.mark.parametrize(
    ("names", "transform"),
    [
        ("e a b", np.log),
        ("e a b", np.array),
        ("log_E log_A log_B", np.log),
        ("log10(E) log10(A) log10(B)", np.log10),
    ],
)
def test_samples_may_be_logarithms(saved, names, transform):
    columns = dict(zip(names.split(), transform([[1.6], [300], [900]]), strict=True))
    law = jc.read_samples(saved(columns | {"alpha": 0.32, "beta": 0.33}))
    assert_allclose(np.ravel([law.E, law.A, law.B]), [1.6, 300, 900], 1e-9)


def test_stans_warm_up_is_not_a_sample(tmp_path):
    chain = "lp__,E,A,B,alpha,beta\n0,9,9,9,.9,.9\n# Adaptation terminated\n0,1.6,300,900,.32,.33\n"
    (tmp_path / "chains.csv").write_text(chain * 2)
    assert_array_equal(jc.read_samples(tmp_path / "chains.csv").A, [300, 300])


def test_object_columns_are_written_as_their_values(tmp_path):
    cells = np.array([np.float64(1.5), datetime.datetime(2027, 1, 2)], object)
    for suffix in ("csv", "json"):
        jc.write_table({"cell": cells}, tmp_path / f"a.{suffix}")
    assert pd.read_csv(tmp_path / "a.csv").cell.tolist() == ["1.5", "2027-01-02 00:00:00"]
    written = json.loads((tmp_path / "a.json").read_text())
    assert written == [{"cell": 1.5}, {"cell": "2027-01-02T00:00:00"}]


def test_the_experts_law_knows_its_runs(jaxchin):
    assert jaxchin("optimal 1e24 --experts 8 --format csv").table.beyond_runs[0] > 100


def test_a_gzipped_table_is_read_within_the_limit(tmp_path, monkeypatch):
    path = tmp_path / "runs.csv.gz"
    pd.concat([pd.DataFrame(CLEAN)] * 100).to_csv(path, index=False)
    assert_allclose(jc.read_runs(path).loss, np.tile(L, 100))
    with monkeypatch.context() as patch:
        patch.setattr("jaxchin.io.files.MAX_BYTES", 2 * path.stat().st_size)
        with pytest.raises(ValueError, match="larger than the limit"):
            jc.read_runs(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match="cannot be unpacked"):
        jc.read_runs(path)


def test_a_law_may_be_plain_json(jaxchin, tmp_path):
    coefficients = {"E": 1.6, "A": 300, "alpha": 0.32, "B": 900, "beta": 0.33}
    (tmp_path / "law.json").write_text(json.dumps(coefficients))
    table = jaxchin("optimal 1e21 --law law.json --format csv").table
    assert_allclose(table.params, oracles.optimum(LAW, 1e21)[0], 1e-6)


@pytest.mark.parametrize(
    ("name", "values", "units"),
    [
        ("params", N / 1e6, {"params": "M"}),
        ("params", N / 1e9, {"N": "billions"}),
        ("params", np.log(N), {"params": "ln"}),
        ("tokens", D / 2048, {"tokens": "2048"}),
        ("loss", np.exp(L), {"loss": "perplexity"}),
    ],
)
def test_a_unit_may_be_stated_and_is_asked_for(saved, name, values, units):
    path = saved(CLEAN | {name: values})
    assert_clean(jc.read_runs(path, units=units))
    with pytest.raises(ValueError, match=f'state its unit with units={{"{name}"'):
        jc.read_runs(path)


def test_a_stated_unit_reaches_the_filter_and_must_make_sense(saved):
    path = saved(CLEAN | {"params": N / 1e6})
    runs = jc.read_runs(path, units={"params": "M"}, where=["size<=300M"])
    assert_array_equal(runs.params, N[N <= 3e8])
    for units, cause in ({"params": "feet"}, "cannot be in 'feet'"), ({"width": "M"}, "none of"):
        with pytest.raises(ValueError, match=cause):
            jc.read_runs(path, units=units)


def test_the_active_size_is_pointed_to(saved):
    with pytest.raises(ValueError, match="'N' hardly varies, so the size is probably 'Na'"):
        jc.read_runs(saved({"N": 3e9 + N / 100, "Na": N, "D": D, "loss": L}))
    runs = jc.read_runs(saved({"N": 8 * N, "Na": N, "D": D, "loss": L}), params_column="Na")
    assert runs.counts == "active"


def test_a_question_lists_only_likely_columns(saved):
    settings = {f"setting_{index}": np.arange(16) * 100 for index in range(60)}
    with pytest.raises(ValueError, match=r"params_column from 'weights'$"):
        jc.read_runs(saved(settings | {"weights": N, "tokens": D, "loss": L}))


def test_bits_a_byte_are_named_from_the_table_to_the_answer(jaxchin, saved):
    path = saved({"params": N, "tokens": D, "val_bpb": L / 3})
    assert "bits a byte" in jaxchin(f"fit {path} --out law.json --samples 0 --delta 1").out
    assert "loss (bits a byte)" in jaxchin("optimal 1e21 --law law.json").out
    estimate = jc.load_estimate("law.json")
    assert jc.plot.predicted(estimate, N, D, L / 3).get_xlabel() == "Observed loss (bits a byte)"


def swept(**extra):
    worse = {"params": N, "tokens": D, "loss": L * 1.03}
    return {name: np.r_[worse[name], CLEAN[name]] for name in CLEAN} | {
        name: np.repeat(pair, 16) for name, pair in extra.items()
    }


@pytest.mark.parametrize("extra", [{"lr": (1e-2, 1e-3)}, {"setup": ("bs64", "bs128")}])
def test_a_sweep_is_found_and_the_command_keeps_its_tuned_runs(jaxchin, saved, extra):
    path = saved(swept(**extra))
    assert len(jc.read_runs(path).loss) == 32
    assert_clean(jc.read_runs(path, best_per_cell=None))
    assert "--all-rows" in jaxchin(f"next {path} --spend 1e21 --budget 1e23").words


@pytest.mark.parametrize("best", [None, False, True])
@pytest.mark.parametrize(
    "extra", [{"experts": (1, 8)}, {"corpus": ("a", "b"), "lr": (1e-2, 1e-3)}], ids=str
)
def test_keeping_the_best_never_mixes_recipes(saved, extra, best):
    with pytest.raises(ValueError, match=f"differ by '{next(iter(extra))}'"):
        jc.read_runs(saved(swept(**extra)), best_per_cell=best)


def test_a_sweep_of_two_hyperparameters_is_found(saved):
    rates, batches = [1e-3, 2e-3, 4e-3, 8e-3, 16e-3], [64, 128, 256, 512, 1024]
    table = pd.concat(
        pd.DataFrame(CLEAN).assign(lr=lr, bs=bs, loss=L * (1 + lr - 1e-3) * (bs / 64) ** 0.01)
        for lr in rates
        for bs in batches
    )
    runs = jc.read_runs(saved(table), best_per_cell=None)
    assert_clean(runs)
    assert "sweeps 'lr', 'bs'" in runs.notes[0]


def test_epochs_give_the_unique_tokens(saved):
    epochs = np.resize([1, 4], 16)
    assert_allclose(
        jc.read_runs(saved(CLEAN | {"epochs": epochs})).covariates["unique_tokens"], D / epochs
    )
    assert not jc.read_runs(saved(CLEAN | {"epochs": 1})).covariates


def test_a_weights_and_biases_export_with_a_crashed_run(saved):
    export = {"Name": list("abcdefghijklmnop"), "State": "finished", "Runtime": 3600, "n_params": N}
    export |= {
        "train/tokens": D,
        "eval/loss": L,
        "eval/loss__MIN": L / 2,
        "train/loss_scale": 65536,
    }
    table = pd.DataFrame(export)
    path = saved(pd.concat([table, table[:1].assign(State="crashed", **{"eval/loss": 5.0})]))
    with pytest.raises(ValueError, match='where="State=finished"'):
        jc.read_runs(path)
    assert_clean(jc.read_runs(path, where=["State=finished"]))


def test_each_trainer_state_is_one_run_at_its_last_evaluation(tmp_path):
    for run, (n, d, loss) in enumerate(zip(N, D, L, strict=True)):
        history = [
            {"step": 50, "loss": 4.0},
            {"step": 50, "eval_loss": 4.0},
            {"step": 100, "eval_loss": loss, "eval_samples_per_second": 9.0, "epoch": 0.8},
            {"step": 125, "train_loss": 3.9, "total_flos": 7.5 * n * d},
        ]
        state = {"global_step": 125, "total_flos": 7.5 * n * d, "num_input_tokens_seen": 1.25 * d}
        (tmp_path / f"{run:02}.json").write_text(json.dumps(state | {"log_history": history}))
    assert_clean(jc.read_runs(sorted(tmp_path.iterdir())))


ROWS = pd.DataFrame(CLEAN).to_dict("records")
NESTED = [
    {"config": {"params": n, "tokens": d}, "loss": x} for n, d, x in zip(N, D, L, strict=True)
]


@pytest.mark.parametrize(
    "content",
    [
        {"about": {"date": "today"}, "tags": ["a"], "runs": ROWS},
        {"result": {"runs": {f"run {i}": row for i, row in enumerate(NESTED)}}},
        {"small": ROWS[:5], "large": ROWS[5:]},
        {"table": {name: column.tolist() for name, column in CLEAN.items()}},
    ],
)
def test_json_layouts(tmp_path, content):
    (tmp_path / "runs.json").write_text(json.dumps(content))
    assert_clean(jc.read_runs(tmp_path / "runs.json"))


def test_several_files_each_in_its_own_way(tmp_path):
    first, second = tmp_path / "a.csv", tmp_path / "b.csv.xz"
    table = pd.DataFrame(CLEAN)
    table[:9].to_csv(first, index=False)
    other = pd.DataFrame({"Loss": L, "N (M)": N / 1e6, "D": D})[9:]
    other.to_csv(second, sep=";", decimal=",", index=False)
    assert_clean(jc.read_runs([first, second]))
    assert set(jc.read_runs([first, second], by="file").labels) == {str(first), str(second)}
    with pytest.raises(ValueError, match="given twice"):
        jc.read_runs([first, first])
    other.rename(columns={"Loss": "bpb"}).to_csv(second, index=False)
    with pytest.raises(ValueError, match="different things, 'bits a byte', 'nats'"):
        jc.read_runs([first, second])
    table.assign(loss=L * 1.05).to_csv(second, index=False)
    with pytest.raises(ValueError, match="differ by 'file'"):
        jc.read_runs([first, second])


@pytest.mark.parametrize("suffix", ["bz2", "zip"])
def test_other_compressions_and_standard_input(tmp_path, monkeypatch, suffix):
    pd.DataFrame(CLEAN).to_csv(path := tmp_path / f"runs.csv.{suffix}", index=False)
    assert_clean(jc.read_runs(path))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert_clean(jc.read_runs("-"))


def test_text_around_and_inside_a_table(tmp_path):
    path, lines = tmp_path / "runs.txt", [",".join(map(str, row.values())) for row in ROWS]
    for text in (
        ["```csv", "params,tokens,loss", *lines, "```"],
        ['params,"tokens', 'seen",loss', *(f"{line}," for line in lines)],
        ["# params tokens loss", *(line.replace(",", " ") for line in lines)],
        [
            "Ours",
            "N|D|L",
            "-|-|--",
            *(line.replace(",", "|") for line in lines),
            "",
            "All, so far.",
        ],
    ):
        path.write_text("\n".join(text))
        assert_clean(jc.read_runs(path))
    path.write_text("\n".join(["params,tokens,loss,note", lines[0] + ',"oops', *lines[1:]]))
    with pytest.raises(ValueError, match="row 2, opens a quotation"):
        jc.read_runs(path)


def test_logarithms_under_plain_names_get_a_question(saved):
    columns = dict(zip("EAB", np.log([[1.6], [300], [900]]), strict=True))
    with pytest.raises(ValueError, match="coefficients or their logarithms"):
        jc.read_samples(saved(columns | {"alpha": 0.32, "beta": 0.33}))


def test_a_fit_of_counts_in_billions_gives_no_optimum():
    with pytest.warns(jc.FitWarning, match="millions or billions"):
        estimate = jc.fit(N / 1e9, D, L, samples=0, delta=1)
    with pytest.raises(ValueError, match="whole counts"):
        jc.optimal_split(1e21, estimate)
