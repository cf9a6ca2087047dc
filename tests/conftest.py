import io
import shlex
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from conftest import FILE_LIBRARIES
from jaxchin.cli.main import run

ROOT = Path(__file__).parent.parent


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    @property
    def words(self):
        """Both streams, without the line breaks of wrapping."""
        return " ".join((self.out + self.err).split())


@pytest.fixture
def jaxchin(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder that has the examples."""
    for library in FILE_LIBRARIES:
        pytest.importorskip(library)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)

    def command(line):
        status = run(shlex.split(line))
        return Outcome(status, *capsys.readouterr())

    return command
