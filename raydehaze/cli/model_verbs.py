"""The verbs that use a model."""

from typing import Annotated

import typer

import raydehaze
from raydehaze.cli import render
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
    TrustCode,
    Verb,
    Workers,
    parsed,
    show,
)
from raydehaze.errors import UserError

verbs = typer.Typer()


@verbs.command(cls=Verb)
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
        bool,
        typer.Option("--overwrite", help="Replace retouched results, and other files in --out."),
    ] = False,
    strip_metadata: Annotated[
        bool, typer.Option("--strip-metadata", help="Drop time, place, camera and the like.")
    ] = False,
    workers: Workers = None,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Remove the haze from images or a video. With no MODEL, it uses starter."""
    if len(names) > 2:
        raise UserError("Give one INPUT, after an optional MODEL. For many images, give a folder.")
    model, images = ["starter", *names][-2:]
    show(
        lambda: raydehaze.dehaze(
            model,
            images,
            out,
            strength=strength,
            start=start,
            duration=duration,
            compare=compare,
            realtime=realtime,
            overwrite=overwrite,
            strip_metadata=strip_metadata,
            workers=workers,
            steps=steps,
            seed=seed,
            device=device,
            precision=precision,
            trust_code=trust_code,
        ),
        render.dehaze,
        as_json,
    )


@verbs.command(cls=Verb)
def evaluate(
    models: Annotated[list[str], typer.Argument(help=f"{MODEL_HELP} Or a folder of results.")],
    data: Annotated[
        list[str], typer.Option(help="Pairs, hazy images or shards. Repeat it for more sets.")
    ],
    split: Annotated[
        str | None, typer.Option(help="train, validation, test or all. By default test, if any.")
    ] = None,
    protocol: Protocol = "rgb",
    names: Annotated[
        list[str] | None,
        typer.Option("--name", help="One for each model. Models of one name are averaged."),
    ] = None,
    data_names: Annotated[
        list[str] | None, typer.Option("--data-name", help="One for each set.")
    ] = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", help="Also lpips, ciede2000 or your FILE.py:NAME."),
    ] = None,
    figure: Annotated[
        list[str] | None,
        typer.Option(metavar="IMAGE[@X,Y]", help="An image for the figure, and its crop's centre."),
    ] = None,
    out: Annotated[
        str | None, typer.Option(help="A folder for the report, tables and figure.")
    ] = None,
    detector: Annotated[str | None, typer.Option(help="A transformers detector, for mAP.")] = None,
    boxes: Annotated[
        list[str] | None, typer.Option(help="VOC files. By default, in --data.")
    ] = None,
    segmenter: Annotated[
        str | None, typer.Option(help="A SAM, such as facebook/sam-vit-base.")
    ] = None,
    track: Annotated[bool, typer.Option(help="Log registered models' scores to MLflow.")] = True,
    workers: Workers = None,
    batch_size: Annotated[int, typer.Option(help="Images in a task.")] = 2,
    realtime: Realtime = False,
    strength: Strength = 1.0,
    device: Device = "auto",
    precision: Precision = "auto",
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Score models side by side."""
    show(
        lambda: raydehaze.evaluate(
            models,
            data,
            names=names or (),
            data_names=data_names or (),
            metrics=metrics or (),
            figure=figure or (),
            split=split,
            protocol=protocol,
            out=out,
            detector=detector,
            boxes=boxes or (),
            segmenter=segmenter,
            track=track,
            workers=workers,
            batch_size=batch_size,
            realtime=realtime,
            strength=strength,
            device=device,
            precision=precision,
            trust_code=trust_code,
        ),
        render.evaluate,
        as_json,
    )


@verbs.command(cls=Verb)
def promote(
    model: Annotated[
        str, typer.Argument(help="models:/NAME/VERSION. With --rollback, NAME will do.")
    ],
    alias: Annotated[str, typer.Option(help="The alias to move.")] = "champion",
    data: Annotated[
        list[str] | None, typer.Option(help="Score both now. By default, use their stored scores.")
    ] = None,
    protocol: Protocol = "rgb",
    metric: Annotated[
        str, typer.Option(help="psnr, ssim, fade, niqe, or as for evaluate.")
    ] = "psnr",
    rollback: Annotated[bool, typer.Option("--rollback", help="Undo the last move.")] = False,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Move a registry alias to a model that scores as well."""
    result = show(
        lambda: raydehaze.promote(
            model,
            alias,
            data=data,
            protocol=protocol,
            metric=metric,
            rollback=rollback,
            trust_code=trust_code,
        ),
        render.promote,
        as_json,
    )
    raise typer.Exit(0 if result["promoted"] else 1)


@verbs.command(cls=Verb)
def export(
    model: Annotated[str, typer.Argument(help="starter, a bundle or a registered model.")],
    out: Annotated[str, typer.Option(help="The .onnx file to write.")],
    steps: Steps = None,
    seed: Seed = 0,
    realtime: Realtime = False,
    strength: Strength = 1.0,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Write an ONNX file for images of any size."""
    show(
        lambda: raydehaze.export(
            model,
            out,
            steps=steps,
            seed=seed,
            realtime=realtime,
            strength=strength,
            trust_code=trust_code,
        ),
        render.export,
        as_json,
    )


@verbs.command(cls=Verb)
def inspect(
    target: Annotated[str, typer.Argument(help="A config, a model or a dataset.")],
    overrides: Overrides = None,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Show the resolved config, parameters, MACs and provenance."""
    show(
        lambda: raydehaze.inspect(target, parsed(overrides), trust_code=trust_code),
        render.inspect,
        as_json,
    )
