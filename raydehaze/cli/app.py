"""The verbs. Workflows are imported inside them, so that `--help` loads no torch."""

import contextlib
import json
import signal
import sys
import traceback
from importlib import import_module
from typing import Annotated, Any

import typer

from raydehaze import __version__
from raydehaze.cli.render import render
from raydehaze.errors import RunError, UserError, redact

app = typer.Typer(
    help="Train, tune and ship image dehazing models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks can show local variables, and so secrets.
)

_MODEL_HELP = "A bundle folder or URI, models:/NAME/VERSION, models:/NAME@ALIAS, or hazy."
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, typer.Option(help="auto, fp32 or bf16.")]


def _call(name: str, as_json: bool, /, *arguments: Any, **options: Any) -> dict[str, Any]:
    """`name` is a verb, or VERB.FUNCTION for another function of its module."""
    verb, _, function = name.partition(".")
    with contextlib.redirect_stdout(sys.stderr):  # Libraries must not spoil the JSON.
        module = import_module(f"raydehaze.workflows.{verb}")
        result: dict[str, Any] = getattr(module, function or verb)(*arguments, **options)
    print(json.dumps(result) if as_json else render(verb, result))
    if result.get("failed"):
        raise UserError("Some files were left out:\n" + "\n".join(result["failed"]))
    return result


def _parsed(overrides: list[str] | None) -> dict[str, Any]:
    from raydehaze.config.files import parse_overrides

    return parse_overrides(overrides or [])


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


@app.command()
def prepare(
    source: Annotated[str, typer.Argument(help="A folder or s3:// prefix of hazy/clear pairs.")],
    out: Annotated[str, typer.Option(help="Where the shards go.")],
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave out unreadable and mismatched pairs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Turn image pairs into Parquet shards."""
    _call("prepare", as_json, source, out, skip_bad=skip_bad)


@app.command()
def train(
    config: Annotated[str, typer.Argument(help="A preset, such as sgdn-small, or a YAML file.")],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Train, validate, track and register a model."""
    _call("train", as_json, config, _parsed(overrides))


@app.command()
def tune(
    space: Annotated[str, typer.Argument(help="A shipped space, such as sgdn-losses, or a file.")],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Search loss weights, schedules, samplers or any other keys."""
    _call("tune", as_json, space, _parsed(overrides))


@app.command()
def evaluate(
    models: Annotated[list[str], typer.Argument(help=_MODEL_HELP)],
    data: Annotated[str, typer.Option(help="Image pairs or prepared shards.")],
    split: Annotated[
        str | None, typer.Option(help="train, validation, test or all. By default test, if any.")
    ] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Score models side by side."""
    _call("evaluate", as_json, models, data, split=split, device=device, precision=precision)


@app.command()
def dehaze(
    model: Annotated[str, typer.Argument(help=_MODEL_HELP)],
    images: Annotated[str, typer.Argument(help="An image, a folder or an s3:// prefix.")],
    out: Annotated[str, typer.Option(help="The file or folder to write.")],
    compare: Annotated[
        bool, typer.Option("--compare", help="Put the input beside the result.")
    ] = False,
    steps: Annotated[int | None, typer.Option(help="A diffusion model's sampling steps.")] = None,
    seed: Annotated[int, typer.Option(help="A diffusion model's noise.")] = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Remove the haze from images."""
    _call(
        "dehaze",
        as_json,
        model,
        images,
        out,
        compare=compare,
        steps=steps,
        seed=seed,
        device=device,
        precision=precision,
    )


@app.command()
def inspect(
    target: Annotated[str, typer.Argument(help="A config, a model or a dataset.")],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Show the resolved config, parameters, MACs and provenance."""
    _call("inspect", as_json, target, _parsed(overrides))


@app.command()
def run(
    pipeline: Annotated[str, typer.Argument(help="A shipped pipeline, such as demo, or a file.")],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Run a pipeline's stages in order, skipping what is finished."""
    _call("run", as_json, pipeline, _parsed(overrides))


@app.command()
def submit(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- VERB ...]", show_default=False)
    ] = None,
    address: Annotated[
        str | None, typer.Option(help="The Ray dashboard's URL. By default, RAY_ADDRESS.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it is submitted.")] = False,
    show: Annotated[str | None, typer.Option(metavar="JOB", help="Give a job's state.")] = None,
    follow: Annotated[str | None, typer.Option(metavar="JOB", help="Stream a job's log.")] = None,
    stop: Annotated[str | None, typer.Option(metavar="JOB", help="Stop a job, resumably.")] = None,
    python: Annotated[str, typer.Option(help="The interpreter on the cluster.")] = "python",
    as_json: Json = False,
) -> None:
    """Run any other verb as a Ray job, or show, follow or stop one."""
    from raydehaze.cli.submission import check_command

    jobs = {key: job for key, job in {"show": show, "follow": follow, "stop": stop}.items() if job}
    if len(jobs) + bool(command) != 1:
        raise UserError("Give one of: -- VERB ..., --show JOB, --follow JOB or --stop JOB.")
    if command:
        as_json |= "--json" in command
        command += ["--json"] * (as_json and "--json" not in command)
        options = {"config": check_command(app, command), "detach": detach, "python": python}
        result = _call("submit", as_json, command, address=address, **options)
    else:
        action, job = jobs.popitem()
        result = _call(f"submit.{action}", as_json, job, address=address)
    if follow or (command and not detach):
        raise typer.Exit(result["exit_code"])


@app.command()
def init(
    folder: Annotated[str, typer.Argument(help="Where the copies go.")], as_json: Json = False
) -> None:
    """Copy out pipelines/, tune_spaces/ and infra/, to edit."""
    _call("init", as_json, folder)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    try:
        app()
    except (UserError, RunError) as error:
        print(f"Error: {redact(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
    except Exception:
        sys.exit(redact(traceback.format_exc()))
