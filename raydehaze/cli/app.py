"""The program: its verbs, and how it ends."""

import gc
import signal
import sys
import traceback
from typing import Annotated

import typer

from raydehaze import __version__
from raydehaze.cli import data_verbs, model_verbs, run_verbs, upkeep_verbs
from raydehaze.environment import is_job
from raydehaze.errors import RunError, UserError, redact

app = typer.Typer(
    help="Train, tune and ship image dehazing models.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Its tracebacks can show local variables, and so secrets.
)
for group in (model_verbs, run_verbs, data_verbs, upkeep_verbs):
    app.add_typer(group.verbs)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # Collections took a fifth of the time that imports take.
    for stop in (signal.SIGINT, signal.SIGTERM):  # A shell's background job ignores the first.
        signal.signal(stop, signal.default_int_handler)
    if is_job():
        from raydehaze.progress import keep_a_log

        keep_a_log()
    try:
        app()
    except (UserError, RunError) as error:
        print(f"Error: {redact(error)}", file=sys.stderr)
        gc.freeze()  # Or the exit would take half a second to collect torch.
        sys.exit(2 if isinstance(error, UserError) else 1)
    except Exception:
        sys.exit(redact(traceback.format_exc()))
