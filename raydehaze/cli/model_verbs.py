"""The verbs that use a model."""

from typing import Annotated

import typer

from raydehaze.cli.calling import (
    MODEL_HELP,
    Device,
    Json,
    Overrides,
    Precision,
    Protocol,
    Realtime,
    Seed,
    Steps,
    Strength,
    Workers,
    call,
    call_with,
    parsed,
)
from raydehaze.errors import UserError

verbs = typer.Typer()


@verbs.command()
def evaluate(
    models: Annotated[list[str], typer.Argument(help=f"{MODEL_HELP} Or a folder of results.")],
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
    strength: Strength = 1.0,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Score models side by side."""
    call_with("evaluate", locals())


@verbs.command()
def dehaze(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="[MODEL] INPUT",
            help=f"INPUT is an image, a video, a folder or a prefix. MODEL: {MODEL_HELP}",
        ),
    ],
    out: Annotated[str, typer.Option(help="The file or folder to write.")],
    strength: Strength = 1.0,
    start: Annotated[str | None, typer.Option(help="Of a video's part: seconds or MM:SS.")] = None,
    duration: Annotated[str | None, typer.Option(help="That part's length.")] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Put the input beside the result.")
    ] = False,
    realtime: Realtime = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace other files in the --out folder.")
    ] = False,
    workers: Workers = None,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Remove the haze from images or a video. With no MODEL, it uses starter."""
    options = dict(locals())
    if len(options.pop("names")) > 2:
        raise UserError("Give one INPUT, after an optional MODEL. For many images, give a folder.")
    given = {"model": names[0] if len(names) == 2 else None, "images": names[-1]}
    call_with("dehaze", options | given)


@verbs.command()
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
    raise typer.Exit(0 if call_with("promote", locals())["promoted"] else 1)


@verbs.command()
def export(
    model: Annotated[str, typer.Argument(help="starter, a bundle or a registered model.")],
    out: Annotated[str, typer.Option(help="The .onnx file to write.")],
    steps: Steps = None,
    seed: Seed = 0,
    realtime: Realtime = False,
    strength: Strength = 1.0,
    as_json: Json = False,
) -> None:
    """Write an ONNX file for images of any size, checked against torch."""
    call_with("export", locals())


@verbs.command()
def inspect(
    target: Annotated[str, typer.Argument(help="A config, a model or a dataset.")],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Show the resolved config, parameters, MACs and provenance."""
    call("inspect", as_json, target, parsed(overrides))
