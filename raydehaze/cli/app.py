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
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Its tracebacks can show local variables, and so secrets.
)

_MODEL_HELP = "A bundle folder or URI, models:/NAME/VERSION, models:/NAME@ALIAS, dcp or hazy."
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)
]
Workers = Annotated[int | None, typer.Option(help="Use Ray Data, with at most this many actors.")]
Realtime = Annotated[bool, typer.Option("--realtime", help="Run the network on a small copy.")]
Steps = Annotated[int | None, typer.Option(help="A diffusion model's sampling steps.")]
Seed = Annotated[int, typer.Option(help="A diffusion model's noise.")]
Protocol = Annotated[str, typer.Option(help="rgb or luma, then +cropN, +ssim256.")]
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


def _call_with(verb: str, options: dict[str, Any]) -> dict[str, Any]:
    """For a verb whose options are its workflow's arguments. Those left out keep its defaults."""
    given = {name: value for name, value in options.items() if value is not None}
    return _call(verb, given.pop("as_json"), **given)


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
    out: Annotated[str, typer.Option(help="Where the shards and the report go.")],
    source: Annotated[
        list[str] | None,
        typer.Argument(help="Folders, s3:// prefixes or CSV files of pairs.", show_default=False),
    ] = None,
    hazy: Annotated[str | None, typer.Option(help="A folder of hazy images.")] = None,
    clear: Annotated[str | None, typer.Option(help="The folder of their clear images.")] = None,
    depth: Annotated[str | None, typer.Option(help="The folder of their depth maps.")] = None,
    masks: Annotated[str | None, typer.Option(help="The folder of their masks.")] = None,
    test: Annotated[
        list[str] | None, typer.Option(help="Hazy names to test on, such as '*5[1-5]_hazy*'.")
    ] = None,
    validation: Annotated[list[str] | None, typer.Option(help="The same, to validate on.")] = None,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave out unreadable and mismatched pairs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Turn image pairs into Parquet shards and a data report."""
    _call_with("prepare", locals())


@app.command()
def synthesize(
    clear: Annotated[str, typer.Argument(help="A folder or s3:// prefix of clear photos.")],
    out: Annotated[str, typer.Option(help="Where the pairs go.")],
    variants: Annotated[int | None, typer.Option(help="Hazy images per photo. [4]")] = None,
    depth_maps: Annotated[str | None, typer.Option(help="A folder of the photos' depth.")] = None,
    depth_model: Annotated[
        str | None, typer.Option(help="A transformers depth model, or a run's estimator folder.")
    ] = None,
    inverse: Annotated[bool, typer.Option("--inverse", help="Larger depth is nearer.")] = False,
    density: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="[0.5 1.3]")
    ] = None,
    tint: Annotated[float | None, typer.Option(help="The airlight's colour. [0.04]")] = None,
    unevenness: Annotated[float | None, typer.Option(help="Patchiness, 0 to 1. [0.2]")] = None,
    noise: Annotated[float | None, typer.Option(help="Sensor noise, in levels. [1.5]")] = None,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """Make pairs from clear photos, by the scattering model."""
    _call_with("synthesize", locals())


@app.command()
def curate(
    frames: Annotated[str, typer.Argument(help="Timestamped frames, a folder for each camera.")],
    out: Annotated[str, typer.Option(help="Where the pairs go.")],
    max_hours: Annotated[
        float | None, typer.Option(help="From a frame to its reference. [12]")
    ] = None,
    max_shift: Annotated[float | None, typer.Option(help="Of the short side. [0.05]")] = None,
    max_moved: Annotated[
        float | None, typer.Option(help="Share of the view that an object may cover. [0.001]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make pairs from a fixed camera's frames."""
    _call_with("curate", locals())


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
    models: Annotated[list[str], typer.Argument(help=f"{_MODEL_HELP} Or a folder of results.")],
    data: Annotated[str, typer.Option(help="Image pairs, hazy images or prepared shards.")],
    split: Annotated[
        str | None, typer.Option(help="train, validation, test or all. By default test, if any.")
    ] = None,
    protocol: Protocol = "rgb",
    names: Annotated[list[str] | None, typer.Option("--name", help="One for each model.")] = None,
    out: Annotated[str | None, typer.Option(help="A folder for the report and the CSV.")] = None,
    detector: Annotated[str | None, typer.Option(help="A transformers detector, for mAP.")] = None,
    boxes: Annotated[str | None, typer.Option(help="VOC files. By default, in --data.")] = None,
    track: Annotated[bool, typer.Option(help="Log registered models' scores to MLflow.")] = True,
    workers: Workers = None,
    batch_size: Annotated[int | None, typer.Option(help="Images in a task. [2]")] = None,
    realtime: Realtime = False,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Score models side by side."""
    _call_with("evaluate", locals())


@app.command()
def dehaze(
    model: Annotated[str, typer.Argument(help=_MODEL_HELP)],
    images: Annotated[str, typer.Argument(help="An image, a video, a folder or a prefix.")],
    out: Annotated[str, typer.Option(help="The file or folder to write.")],
    compare: Annotated[
        bool, typer.Option("--compare", help="Put the input beside the result.")
    ] = False,
    realtime: Realtime = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a folder's files that others wrote.")
    ] = False,
    workers: Workers = None,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Remove the haze from images or a video."""
    _call_with("dehaze", locals())


@app.command()
def promote(
    model: Annotated[
        str, typer.Argument(help="models:/NAME/VERSION. With --rollback, NAME will do.")
    ],
    alias: Annotated[str, typer.Option(help="The alias to move.")] = "champion",
    data: Annotated[
        str | None, typer.Option(help="Score both now. By default, use their stored scores.")
    ] = None,
    protocol: Protocol = "rgb",
    metric: Annotated[str, typer.Option(help="psnr, ssim, fade or niqe.")] = "psnr",
    rollback: Annotated[bool, typer.Option("--rollback", help="Undo the last move.")] = False,
    as_json: Json = False,
) -> None:
    """Move a registry alias, if the model scores at least as well as its holder."""
    raise typer.Exit(0 if _call_with("promote", locals())["promoted"] else 1)


@app.command()
def export(
    model: Annotated[str, typer.Argument(help="A bundle, or a registered model.")],
    out: Annotated[str, typer.Option(help="The .onnx file to write.")],
    steps: Steps = None,
    seed: Seed = 0,
    realtime: Realtime = False,
    as_json: Json = False,
) -> None:
    """Write an ONNX file for images of any size, checked against torch."""
    _call_with("export", locals())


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
