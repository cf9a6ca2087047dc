import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import jaxchin as jc
from benchmarks.runs import simulated
from jaxchin.io import files
from jaxchin.io.quantities import format_count, parse_list, parse_quantity
from tests.oracles import close

RUNS = pd.DataFrame(
    {"params": [1_500_000, 7e7, 1.5e9], "tokens": [3e7, 1.4e9, 3e10], "loss": [5.125, 3.5, 2.375]}
)
CLEAN = "params,tokens,loss\n1500000,3e7,5.125\n7e7,1.4e9,3.5\n1.5e9,3e10,2.375\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="runs.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def assert_same_runs(runs):
    close([runs.params, runs.tokens, runs.loss], RUNS.T, 1e-12)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , ").replace("\n", "\r\n\r\n"),
        CLEAN.upper(),
        CLEAN.encode("utf-8-sig"),
        SEMICOLONS.encode("utf-16"),
        ("Größere Läufe für März\n" + SEMICOLONS).encode("cp1252"),
        "Loss by params, tokens and seed\nExported,2026\n\n" + CLEAN + ",,\n# end\n",
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("7e7", "params,tokens,loss\n7e7"),
        CLEAN.replace("1500000", '"1,500,000"').replace("1.5e9", "1.5B").replace("7e7", "70 m"),
        SEMICOLONS.replace("1500000", "1.500.000"),
        SEMICOLONS.replace("1500000", "1\u202f500\u202f000"),
        "N (M),Tokens in billions,val/loss\n1.5,0.03,5.125\n70,1.4,3.5\n1500,30,2.375\n",
        "Model Size,Training FLOP,Loss\n1.5e6,2.7e14,5.125\n7e7,5.88e17,3.5\n1.5e9,2.7e20,2.375\n",
        "D,total_gflops,L\n3e7,2.7e5,5.125\n1.4e9,5.88e8,3.5\n3e10,2.7e11,2.375\n",
    ],
    ids=lambda content: ascii(content)[:30],
)
def test_text_as_people_save_it(saved, content):
    assert_same_runs(jc.read_runs(saved(content)))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *(
            (f"{o}.json", lambda path, o=o: RUNS.to_json(path, orient=o))
            for o in ("records", "columns", "split", "table")
        ),
        ("runs.jsonl", lambda path: RUNS.to_json(path, orient="records", lines=True)),
        ("runs.parquet", RUNS.to_parquet),
        ("runs.xlsx", lambda path: RUNS.to_excel(path, startrow=2, startcol=1)),
    ],
)
def test_other_formats(tmp_path, name, write):
    pytest.importorskip({"xlsx": "openpyxl", "parquet": "pyarrow"}.get(name.split(".")[1], "json"))
    write(tmp_path / name)
    assert_same_runs(jc.read_runs(tmp_path / name))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("params,tokens,loss\n", "no rows"),
        (CLEAN.replace("3.5", "oops"), "row 3, column 'loss': 'oops' is not a number"),
        ("Title\n\n" + CLEAN.replace("3.5", ""), "row 5, column 'loss': .*drop_missing"),
        (CLEAN.replace("7e7", "-7e7"), "row 3, column 'params': -7e.07 must be positive"),
        (CLEAN.replace("1500000", "1,500,000"), "row 2, has 5 cells under 3"),
        ('N,D,loss\n"1,500",3000,2.5\n', "row 2, column 'N': .*decimal mark or a thousands"),
        ("N;D;loss\n1.500;3000;2,5\n", "row 2, column 'N': .*decimal mark or a thousands"),
        ("N,D,loss,val_loss\n1,2,3,4\n", "the loss could be 'loss', 'val_loss'.*loss_column"),
        ("a,b,loss\n1,2,3\n", "no column recognised as the size or tokens.*'a', 'b'"),
        ("params (B),D,loss\n1.5e9,2e10,3\n", "a unit in its name"),
        ("run,N,D,loss\na,1,2,3\nTotal,1,2,3\n", "row 3, column 'run': 'Total' marks a summary"),
        (CLEAN + "1571500000,31430000000,11\n", "row 5, is the sum of the others"),
        (b"PAR1 and no more", "not a readable Parquet"),
        (b"PK\x03\x04 and no more", "not a readable xlsx"),
    ],
)
def test_a_bad_or_ambiguous_file_gets_a_message_that_names_the_cause(saved, content, message):
    if "xlsx" in message:
        pytest.importorskip("openpyxl")
    with pytest.raises(ValueError, match=message):
        jc.read_runs(saved(content))


def test_a_file_over_the_limit_is_refused_unread(saved):
    os.truncate(path := saved(""), files.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="larger than the limit of 128 MiB"):
        jc.read_samples(path)


def test_rows_are_left_out_only_on_request(saved):
    path = saved(
        "set,N,D,loss\na,1e9,1e10,3\na,1e9,1e10,2\nA,2e9,1e10,9\nb,3e9,1e10,x\na,4e9,1e10,\n"
    )
    asked = {"where": ["set=a"], "drop_missing": True}
    assert jc.read_runs(path, **asked).rows.tolist() == [2, 3, 4]
    assert jc.read_runs(path, **asked, best_per_cell=True).rows.tolist() == [3, 4]
    assert jc.read_runs(path, **asked, drop_worst=2).rows.tolist() == [3]
    runs = jc.read_runs(path, where=["n<=2B", "set!=b"])
    assert runs.notes[0] == "Left out, as asked: 2 of 5 rows that fail 'n<=2B'."
    with pytest.raises(ValueError, match="which holds 'A', 'a', 'b'"):
        jc.read_runs(path, where=["set=c"])


def test_compute_far_from_6nd_is_pointed_out(saved):
    runs = jc.read_runs(saved("N,D,C,loss\n1e9,1e10,6e19,3\n1e9,2e10,4e19,3\n"))
    assert "far from 6ND in 1 of 2 rows, typically 0.333" in runs.notes[0]


def test_a_perplexity_becomes_a_loss(saved):
    runs = jc.read_runs(saved("N,D,val_ppl\n1e9,1e10,20\n"), loss_column="val_ppl")
    close(runs.loss, [np.log(20)], 1e-15)
    assert runs.sources["loss"] == "ln 'val_ppl'"


def test_checkpoints_are_grouped(saved):
    rows = "".join(f"r{n},{n}e8,{d}e9,3\n" for n in (1, 2, 3) for d in (1, 2))
    path = saved("run_name,N,D,loss\n" + rows)
    assert jc.read_runs(path).groups.tolist() == ["r1", "r1", "r2", "r2", "r3", "r3"]
    assert jc.read_runs(path, groups_column="").groups is None


def test_the_other_public_tables_load(public_data):
    assert len(jc.read_runs(public_data / "datablations_runs.csv").loss) == 182
    assert jc.read_samples(public_data / "chinchilla_bootstrap.csv").shape == (4000,)


def test_samples(saved):
    path = saved("Draws\n\u03b2,Alpha,B,a,A,E\n0.3,0.4,500,0,600,1\n\n0.3,,500,0,600,2\n")
    close(
        list(vars(jc.read_samples(path)).values()),
        [[1, 2], [600, 600], [500, 500], [0.4, np.nan], [0.3, 0.3]],
        0,
    )
    with pytest.raises(ValueError, match="row 3, column 'B': 'x'"):
        jc.read_samples(saved("E,A,B,alpha,beta\n1,2,3,4,5\n1,2,x,4,5\n"))


def test_quantities():
    texts = "70B", "1.4t", "5.76e23", "1,500,000", "2.5 million", "1_000", "1e3K"
    assert list(map(parse_quantity, texts)) == [7e10, 1.4e12, 5.76e23, 1.5e6, 2.5e6, 1e3, 1e6]
    assert parse_list("0, 100, 200,1e3:1e5:3") == pytest.approx([0, 100, 200, 1e3, 1e4, 1e5])
    assert parse_list("0,100B") == [0, 1e11]
    for text in ("", "B", "nan", "1e999", "1,000T", "1:2", "0:1:3", "1:2:1e9", "1,,2"):
        with pytest.raises(ValueError, match=r"number|large|range"):
            parse_list(text)


@given(st.floats(1e-20, 1e40))
def test_a_formatted_count_reads_back(value):
    close(parse_quantity(format_count(value)), value, 5.1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: jc.fit(*simulated(60), samples=9, delta=np.inf, fixed={"E": 1.8}),
        jc.preset,
        lambda: jc.vary(alpha=(0.3, 0.4)),
    ],
)
def test_an_estimate_loads_back_exactly(make, tmp_path):
    estimate = make()
    jc.save_estimate(estimate, tmp_path / "law.json")
    loaded = jc.load_estimate(tmp_path / "law.json")
    for name, value in vars(estimate).items():
        if name == "samples" and value is not None:
            np.testing.assert_equal(vars(loaded.samples), vars(value))
        else:
            assert getattr(loaded, name) == value


VERSION_1 = Path(__file__).parent / "reference/law_version_1.json"


def test_a_version_1_file_opens_whole():
    stored, estimate = json.loads(VERSION_1.read_text()), jc.load_estimate(VERSION_1)
    assert vars(estimate.law) == stored["law"]
    assert {k: v.tolist() for k, v in vars(estimate.samples).items()} == stored["samples"]
    tests = [test | {"held": None} for test in stored["report"]["backtests"]]
    assert list(map(vars, estimate.report.backtests)) == tests != []
    assert estimate.report.data_hash == stored["report"]["data_hash"]
    assert list(estimate.fitted_range.flops) == stored["fitted_range"]["flops"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 3'), "version 3.*upgrade"),
        (lambda text: text[:-50], "damaged"),
        (lambda text: text.replace('"E":1', '"E":-1'), "damaged: the law needs"),
        (lambda text: text.replace('"beta":[', '"beta":[1,'), "damaged: the samples"),
        (lambda text: text.replace('"noise"', '"nose"'), "damaged: .*noise"),
        (lambda text: "[1]", "not a saved law"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(saved, change, message):
    with pytest.raises(ValueError, match=message):
        jc.load_estimate(saved(change(VERSION_1.read_text()), "law.json"))


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_tables_are_written_exactly_and_atomically(suffix, tmp_path):
    block = {
        "x": np.array([0.1, 1 / 3, np.nan, 5.76e23]),
        "name": np.array(['a,"b"', "é", "c", "d"], object),
    }
    path = tmp_path / f"table.{suffix}"
    jc.write_table([block, block], path)
    read = {
        "csv": pd.read_csv,
        "parquet": pd.read_parquet,
        "json": lambda p: pd.DataFrame(json.loads(p.read_bytes())),
    }
    close(read[suffix](path).x, np.tile(block["x"], 2), 1e-15)
    assert read[suffix](path).name.tolist() == block["name"].tolist() * 2

    def interrupted():
        yield block
        raise KeyboardInterrupt

    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        jc.write_table(interrupted(), path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)
