"""Tables in JSON and JSON Lines, in the layouts that programs write."""

import json
import re
from typing import Any, TypeAlias

import numpy as np

from jaxchin.io.headings import role_of
from jaxchin.io.table import Recognise, Table, check_cells, text_column

Record: TypeAlias = dict[str, Any]

JSON_LINES = re.compile(rb"\s*\{[^\r\n]*\}\s*[\r\n]\s*\{")


def read_json(path: str, text: bytes, recognise: Recognise) -> Table:
    try:
        if JSON_LINES.match(text):
            lines = enumerate(text.splitlines(), 1)
            rows = {n: _flat(_parsed(path, line, n)) for n, line in lines if line.strip()}
        else:
            rows = dict(enumerate(_records(path, _parsed(path, text, 1), recognise), 1))
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply to be a table") from None
    except (AttributeError, TypeError):
        raise ValueError(f"{path} is neither a list of records nor equally long columns") from None
    names = _names(list(rows.values()))
    check_cells(path, len(rows) * len(names))
    columns = [text_column(row.get(name) for row in rows.values()) for name in names]
    return Table(path, [name.strip() for name in names], columns, np.array(list(rows), int))


def _parsed(path: str, text: bytes, first_line: int) -> Any:
    try:
        return json.loads(text)  # Python's own, since a diverged run's loss is written as NaN.
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise ValueError(f"{path}, line {line}, is not valid JSON: {error.msg}") from None


def _names(records: list[Record]) -> list[str]:
    return list({name: None for record in records for name in record})


def _flat(record: Record, prefix: str = "") -> Record:
    flat: Record = {}
    for name, value in record.items():
        nested = isinstance(value, dict)
        flat |= _flat(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value}
    return flat


def _records(path: str, content: Any, recognise: Recognise) -> list[Record]:
    if isinstance(content, list):
        return list(map(_flat, content))
    if content.get("format") == "jaxchin-estimate":
        raise ValueError(f"{path} is a saved law, not a table: pass it as the law")
    if {"columns", "data"} <= content.keys():
        return [dict(zip(map(str, content["columns"]), r, strict=False)) for r in content["data"]]
    if {"log_history", "total_flos"} <= content.keys() and "params" not in map(
        role_of, _names(content["log_history"])
    ):
        return [_trainer_run(path, content)]
    nested = {key: value for key, value in content.items() if isinstance(value, list | dict)}
    if recognise(list(nested)) >= 2:
        return _by_column(path, content)

    # Its keys are runs, or they name tables and whatever goes beside those.
    parts = {
        key: _records(path, value, recognise)
        for key, value in nested.items()
        if isinstance(value, dict) or (value and isinstance(value[0], dict))
    }
    if nested and not parts and recognise(list(content)) < 2:
        return _by_column(path, content)
    scores = {key: recognise(_names(records)) for key, records in parts.items()}
    best = [key for key, score in scores.items() if score == max(scores.values())]
    if not best or (len(parts[best[0]]) == 1 and recognise(list(_flat(content))) > scores[best[0]]):
        return [_flat(content)]
    if len(best) == 1:
        return parts[best[0]]
    # A run that lacks a value is still a row.
    keys = [key for key in parts if scores[key] >= min(1, scores[best[0]])]
    return [{"key": key} | record for key in keys for record in parts[key]]


def _by_column(path: str, content: Record) -> list[Record]:
    """Columns as lists, as a list for each chain, or keyed by row as pandas writes them."""
    columns: dict[str, dict[Any, Any]] = {}
    for name, cells in content.items():
        if isinstance(cells, list):
            chains = (cell if isinstance(cell, list) else [cell] for cell in cells)
            columns[name] = dict(enumerate(cell for chain in chains for cell in chain))
        elif isinstance(cells, dict):
            columns[name] = cells
    if len({len(columns[name]) for name in columns if isinstance(content[name], list)}) > 1:
        raise TypeError
    rows = _names(list(columns.values()))
    check_cells(path, len(rows) * len(content))
    return [content | {name: cells.get(row) for name, cells in columns.items()} for row in rows]


def _trainer_run(path: str, state: Record) -> Record:
    """A Hugging Face trainer_state.json is one run, taken at its last evaluation.

    Its `train_loss` is the mean over all of training, so that is never the run's loss.
    """
    history = state["log_history"]
    evaluated = [e for e in history if any(re.fullmatch("eval_.*loss", name) for name in e)]
    logged = evaluated or [entry for entry in history if "loss" in entry]
    if not logged:
        raise ValueError(f"{path} has no loss in its log_history")
    step = logged[-1].get("step")
    entry = {k: v for entry in logged if entry.get("step") == step for k, v in entry.items()}
    done = step / state["global_step"] if step and state.get("global_step") else 1
    totals = ("total_flos", "num_input_tokens_seen")
    return {name: state[name] * done for name in totals if state.get(name)} | {
        name: value for name, value in entry.items() if value
    }
