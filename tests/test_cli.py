import dataclasses
import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxchin as jc
from jaxchin.cli import text
from jaxchin.cli.commands import COMMANDS
from tests import oracles
from tests.oracles import close

RUNS = "examples/simulated_runs.csv"
SARDANA = (
    "--law sardana --peak-flops 3.12e14,6.24e14 --utilisation 0.5,0.4,20% --price $1.40,0.6 "
    "--prompt-tokens 10T --output-tokens 2.5T --format csv"
)


def test_optimal_computes_in_float64_and_names_its_law(jaxchin):
    outcome = jaxchin("optimal 5.76e23 --inference-tokens 10T --law paper --format csv")
    row = outcome.table.iloc[0]
    close(row[["params", "tokens", "loss"]], oracles.optimum(jc.PAPER, 5.76e23, 1e13), 1e-12)
    assert (row.budget, row.law, row.beyond_on) == (5.76e23, "paper", "flops")
    assert "Hoffmann" in outcome.err
    for law in ("1.69,406.4,410.7,0.34,0.28", "beta=0.28,alpha=0.34,E=1.69,A=406.4,B=410.7"):
        answer = json.loads(
            jaxchin(f"optimal 5.76e23 --inference-tokens 10T --law {law} --format json").out
        )
        assert answer["rows"][0]["params"] == pytest.approx(row.params, rel=1e-15)


def test_check_shows_the_three_solvers(jaxchin):
    table = jaxchin(
        "optimal 1e21,1e24 --max-tokens 1T --max-params 100B --check --format csv"
    ).table
    assert table.method.tolist() == ["exact", "sweep", "gradient"] * 2
    assert table.agree.all()
    close(table.unspent_flops, [0] * 3 + [4e23] * 3, 1e-12)


def test_dollars_and_gpu_hours(jaxchin):
    cheapest = jaxchin(f"optimal --target-loss 1.947,1.5 {SARDANA}")
    row = cheapest.table.iloc[0]
    close(row[["params", "tokens", "dollars"]], [2.052729e10, 3.302118e12, 1_425_060], 1e-6)
    close(row.total_flops, row.params * (6 * row.tokens + 2 * 12.5e12), 1e-12)
    assert cheapest.table.iloc[1][["status", "floor"]].tolist() == ["unreachable", 1.69]
    assert "ignore attention" in cheapest.err
    close(jaxchin(f"optimal --dollars 1425060 {SARDANA}").table.loss, 1.947, 1e-7)
    close(jaxchin(f"optimal --gpu-hours 1M {SARDANA}").table.gpu_hours, 1e6, 1e-12)
    band = jaxchin(f"sensitivity --target-loss 1.947 --vary E=1.68:1.7 --quantiles 0.5 {SARDANA}")
    close(band.table[["dollars", "inference_tokens"]], [[1_425_060, 12.5e12]], 1e-3)


def test_matching_a_model_at_a_chosen_size(jaxchin):
    row = jaxchin("optimal --match gopher --params 280B --format csv").table.iloc[0]
    close([row.tokens, row.overhead], [300e9, 5.04e23 / 2.504806e23 - 1], 1e-6)


def test_experts_and_repeated_data(jaxchin):
    assert "write 47B-active" in jaxchin("predict 47B 1T --experts 8").err
    assert "13B/47B" in jaxchin("predict 8x7B 1T").err
    close(jaxchin("optimal 1e21 --experts 8 --format csv").table.params, 3.786164e9, 1e-6)
    repeated = jaxchin("optimal 1e22,1e26 --unique-tokens 25B --format csv")
    close(repeated.table.epochs[0], 2.372088e11 / 25e9, 1e-6)
    assert "bowl is flat" in repeated.err


def test_sensitivity_of_a_file_reports_invalid_samples(jaxchin):
    laws = oracles.scattered_laws(50)
    pd.DataFrame(vars(laws)).mask(lambda t: t.A[0] == t.A, -1).to_csv("=laws.csv", index=False)
    line = "sensitivity --samples =laws.csv --budgets 1e21:1e23:3 --inference-tokens 0,1T"
    outcome = jaxchin(f"{line} --format csv")
    table = outcome.table
    sizes = oracles.optimum(
        laws[1:, None, None], np.array([[1e21], [1e22], [1e23]]), np.array([0, 1e12])
    )[0]
    close(
        table.params,
        np.moveaxis(np.quantile(sizes, [0.05, 0.5, 0.95], axis=0), 0, -1).ravel(),
        1e-11,
    )
    assert "1 of the 50 samples are invalid" in outcome.err
    assert set(table.law) == {"'=laws.csv"}  # Text, not a spreadsheet's formula.

    assert jaxchin(f"{line} --show solves --out solves.parquet").out == ""
    solves = pd.read_parquet("solves.parquet")
    close(solves.params[solves["sample"] > 0], np.moveaxis(sizes, 0, -1).ravel(), 1e-11)


@pytest.mark.slow
def test_every_analysis_with_its_figure(jaxchin):
    line = "sensitivity --budgets 1e22,1e24 --vary alpha=0.3:0.4 --params 10B,70B --draws 256"
    line += " --show bands,drivers,elasticities,regret"
    answer = json.loads(jaxchin(f"{line} --format json --plot all.svg").out)
    assert [len(answer[name]) for name in ("bands", "drivers", "elasticities", "regret")] == [
        6,
        4,
        14,
        12,
    ]
    assert "Held fixed: E, B, beta" in answer["notes"][0]
    assert "not the law's own error" in answer["notes"][0]
    assert Path("all.svg").read_text().count('<g id="axes_') == 7
    assert "Sobol indices" in jaxchin(line).out


@pytest.mark.slow
def test_fit_then_use_the_law(jaxchin):
    fitted = json.loads(
        jaxchin(f"fit {RUNS} --samples 50 --format json --out law.json --plot fit.pdf").out
    )
    assert fitted["rows"] == 35
    assert fitted["law"] == vars(jc.load_estimate("law.json").law)
    close(fitted["law"]["alpha"], 0.3478, 0.1)
    assert Path("fit.pdf").read_bytes().startswith(b"%PDF")
    row = jaxchin("predict 70B 1.4T --law law.json --format csv").table.iloc[0]
    assert row.loss_low < 1.973882 < row.loss_high
    for line in ("optimal 1e22", "bowl 1e22", "compare", "sensitivity --budgets 1e22"):
        assert set(jaxchin(f"{line} --law law.json --format csv").table.law) == {"law.json"}


@pytest.mark.slow
def test_a_fit_that_supports_no_optimum_gives_none(jaxchin):
    outcome = jaxchin(f"fit {RUNS} --where params<200M --samples 20 --out law.json")
    assert "support no optimum: they have only 2 model sizes" in outcome.words
    assert "optimal size" not in outcome.out
    for line in ("optimal 1e22", "sensitivity", "compare", "bowl 1e22"):
        assert "support no optimum" in jaxchin(f"{line} --law law.json").err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("optimal", "give a budget"),
        ("optimal -5e20", "-5e20 must be positive"),
        ("optimal 1e300", "outside the limits"),
        ("optimal 0", "0 must be positive"),
        ("optimal 1e21 --law papr", "'papr' is not a preset"),
        ("optimal 1e21 --law 1,2,3,-4,5", "law.alpha must be positive"),
        ("optimal 1e21 --inference-token 1T", "--inference-tokens"),
        ("optimal 1e21 --target-loss 2", "not both"),
        ("optimal --dollars 1M", "needs --peak-flops, --utilisation, --price"),
        ("optimal --gpu-hours 1M --peak-flops 989 --utilisation 0.4", "not TFLOP/s"),
        ("optimal 1e21 --budgets 1e22", "once"),
        ("sensitivity --samples 1000", "--draws"),
        ("optimal --dollars 1M --utilisation 40", "such as 0.9 or 90%"),
        ("optimal 1e22 --unique-tokens 1B --method exact", "solves only"),
        ("optimal 1e20:1e21:1M --inference-tokens 1:2:1M", "over the limit"),
        ("optimal 1e21 --out nowhere/a.csv", "no folder nowhere"),
        ("optimum 1e21", "No such command"),
        ("predict 70B", "give the training tokens"),
        ("compare Gofer", "neither a known model"),
        ("sensitivity --law paper", "--vary"),
        ("sensitivity --samples missing.csv", "missing.csv: No such file"),
        ("sensitivity --draws 1B", "more than the limit"),
        ("sensitivity --show bands,size --format csv", "holds one table"),
        ("sensitivity --budgets 1e20:1e27:1M", "--out FILE"),
        ("sensitivity --budgets 1e20:1e27:4M --draws 1M --show solves --out a.csv", "GB"),
        ("sensitivity --coordinator 127.0.0.1:1", "--processes"),
        (f"fit {RUNS} --fix E=1.7 --fix E=1.9", "twice"),
        (f"fit {RUNS} --form repeated", "--unique-tokens-column"),
        (f"fit {RUNS} --method forecast --delta 0.1", "--method hoffmann"),
        (f"fit {RUNS} --loss-column run --params-column loss", "'run'"),
        ("fit examples", "examples: Is a directory"),
        (f"fit {RUNS} --loss-column los", "no column 'los'"),
        (f"fit {RUNS} --drop-worst 33", "2 distinct runs"),
    ],
)
def test_a_mistake_gets_one_sentence_that_names_it(jaxchin, line, cause):
    status, out, err = jaxchin(line)
    assert status
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert os.listdir() == ["examples"]


EMPTY_MEANS_NONE = "--by", "--groups-column", "--unique-tokens-column"
BASES = {"optimal": "1e21", "fit": f"{RUNS} --samples 0", "predict": "1B 1T", "bowl": "1e21"}
BASES |= {
    "isoflop": "examples/simulated_slices.csv --where corpus=web",
    "next": "--spend 1e20 --budgets 1e23",
}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.__name__)
@pytest.mark.slow
def test_every_option_refuses_nonsense(jaxchin, command):
    name = command.__name__.lower()
    options = re.findall(
        r"^  (--[a-z-]+)(?:, --\S+)? [A-Za-z]", jaxchin(f"{name} --help").out, re.M
    )
    assert len(options) >= len(dataclasses.fields(command)) - 5
    for option in options:
        for value in ("-1", "1e999", "wrong", *[""] * (option not in EMPTY_MEANS_NONE)):
            status, out, err = jaxchin(
                f"{name} {BASES.get(name, '')} {option}={shlex.quote(value)}"
            )
            assert (bool(status), out, err.count("\n")) == (True, "", 1), (option, value, err)


def test_an_output_never_replaces_an_input(jaxchin):
    pd.read_csv(RUNS).to_json("runs.json", orient="records")
    assert "would write over" in jaxchin("fit runs.json --out ./runs.json").err
    assert len(pd.read_json("runs.json")) == 35


def test_users_text_stays_text(jaxchin):
    name = "_$\\bad{$ [red]\x1b[31m.json"
    jc.save_estimate(jc.preset("paper"), name)
    outcome = jaxchin(f"optimal 1e21 --law refit --law {shlex.quote(name)} --plot a.png")
    assert outcome.status == 0
    assert "[red]\\x1b[31m" in outcome.out
    assert "\x1b" not in outcome.out


def test_a_narrow_terminal_gets_whole_cells(jaxchin, monkeypatch):
    wide = jaxchin("bowl 5.76e23").out
    monkeypatch.setattr(text, "_width", lambda default: 44)
    narrow = jaxchin("bowl 5.76e23").out
    assert max(map(len, narrow.splitlines())) <= 44
    assert set(narrow.split()) == set(wide.split())


def test_a_message_from_the_library_names_the_flag(jaxchin):
    Path("runs.csv").write_text("N,D,loss,val_loss\n1e8,2e9,3,4\n")
    assert "choose with --loss-column" in jaxchin("fit runs.csv").err


def test_a_fault_of_ours_is_not_reported_as_the_users(jaxchin, monkeypatch):
    monkeypatch.setattr(jc, "optimal_split", None)
    with pytest.raises(TypeError, match="not callable"):
        jaxchin("optimal 1e21")


def test_caps_that_leave_money_unspent_show_the_bill(jaxchin):
    hardware = "--peak-flops 1e15 --utilisation 40% --price 2"
    outcome = jaxchin(f"optimal --dollars 100M {hardware} --max-params 70B --max-tokens 1T")
    assert "$583K" in outcome.out
