"""The entry point: parse, run a command, and turn any failure into one sentence."""

import gc
import importlib
import inspect
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, get_args

import typer

from jaxchin.cli.commands import COMMANDS
from jaxchin.cli.options import REPEATABLE, with_flags
from jaxchin.io.escaping import printable

HELP = """How to spend a language-model training budget, and how sure that answer is.

\b
jaxchin optimal 5.76e23 --inference-tokens 10T
jaxchin sensitivity --budgets 1e21,1e24
jaxchin fit runs.csv --out law.json
jaxchin plan --gpus 512 --gpu H100 --days 30 --utilisation 40% --law law.json
"""


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"jaxchin {version('jaxchin')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _runner(command: Any) -> Callable[..., None]:
    """A function with the dataclass's fields as its parameters, which is what typer reads."""

    def run(**given: Any) -> None:
        from jaxchin.cli.runtime import running

        options = command(**given)
        with running(options):
            importlib.import_module(f"jaxchin.cli.{command.__name__.lower()}").run(options)

    def as_text(parameter: inspect.Parameter) -> inspect.Parameter:
        """typer sees text, whatever its parser makes of it, and a list if it may be repeated."""
        kind, settings, *marks = get_args(parameter.annotation)
        text = (
            kind
            if kind in (bool, bool | None)
            else list[str] | None
            if REPEATABLE in marks
            else str
        )
        return parameter.replace(annotation=Annotated[text, settings])

    own = inspect.get_annotations(command)
    parameters = map(as_text, inspect.signature(command).parameters.values())
    ordered = sorted(parameters, key=lambda parameter: parameter.name not in own)
    run.__signature__ = inspect.Signature(ordered)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in ordered}
    return run


def _app() -> typer.Typer:
    app = typer.Typer(
        help=HELP,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for command in COMMANDS:
        text = inspect.cleandoc(command.__doc__ or "")
        name, summary = command.__name__.lower(), text.partition("\n")[0]
        app.command(name, help=text, short_help=summary)(_runner(command))
    return app


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    try:
        return _app()(list(arguments) or ["--help"], "jaxchin", standalone_mode=False) or 0
    except OSError as error:
        return _fail(f"{error.filename or 'the output'}: {error.strerror or error}", 1)
    except (ValueError, MemoryError, ImportError) as error:
        return _fail(with_flags(str(error)) or "there is not enough memory: ask for less", 1)
    except Exception as error:
        if not hasattr(error, "format_message"):  # Only a usage error has one.
            from jaxchin.core.resources import out_of_memory

            if not out_of_memory(error):
                raise
            return _fail("the device ran out of memory: use fewer samples, or --device cpu", 1)
        if re.fullmatch(r"-[\d.]", getattr(error, "option_name", "")):
            negative = next(word for word in arguments if re.match(r"-[\d.]", word))
            return _fail(f"{negative} must be positive", 2)
        return _fail(error.format_message(), 2)


def _fail(message: str, status: int) -> int:
    print(
        f"Error: {printable(message).rstrip('.')}" + "." * (not message.endswith("?")),
        file=sys.stderr,
    )
    return status


class _WithoutPandas:
    """No command needs pandas, yet Arrow spends a third of a second importing it if it can."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def main() -> None:
    from concurrent.futures import ThreadPoolExecutor

    from jaxchin.cli import runtime

    runtime.owns_process = True
    # Read when JAX loads: take GPU memory as needed, not three quarters of it at once.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Buffered even under `python -u`, where one large write may be cut short without an error.
    sys.stdout = os.fdopen(1, "w", errors="replace", closefd=False)
    sys.meta_path.insert(0, _WithoutPandas())
    # Importing and tracing make many objects that all stay alive, so collecting them is wasted.
    gc.set_threshold(1_000_000)
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, _stop)
    # Under nohup a hang-up stays ignored.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _stop)
    # Only the main thread hears Ctrl-C, and it would not while it waits for XLA.
    status = ThreadPoolExecutor(1).submit(run, sys.argv[1:]).result()
    try:
        sys.stdout.flush()
    except OSError as error:
        if not (status or isinstance(error, BrokenPipeError)):
            status = _fail(f"the output: {error.strerror}", 1)
        # Python flushes once more as it exits, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(status)


def _stop(number: int, _: Any) -> None:
    from jaxchin.io.files import unfinished

    for partial in list(unfinished):
        partial.unlink(missing_ok=True)
    if sys.stderr.isatty():
        os.write(2, b"\x1b[?25h\n")  # The progress bar hides the cursor.
    os._exit(128 + number)
