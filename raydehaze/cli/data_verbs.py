"""The verbs that make data."""

from typing import Annotated

import typer

from raydehaze.cli.calling import (
    Json,
    call_with,
)

verbs = typer.Typer()
_Range = Annotated[tuple[float, float] | None, typer.Option(metavar="LOW HIGH")]


@verbs.command()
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
    call_with("prepare", locals())


@verbs.command()
def synthesize(
    clear: Annotated[str, typer.Argument(help="A folder or s3:// prefix of clear photos.")],
    out: Annotated[str, typer.Option(help="Where the pairs go.")],
    variants: Annotated[int | None, typer.Option(help="Hazy images per photo. [4]")] = None,
    depth_maps: Annotated[str | None, typer.Option(help="A folder of the photos' depth.")] = None,
    depth_model: Annotated[
        str | None, typer.Option(help="A transformers depth model, or a run's estimator folder.")
    ] = None,
    inverse: Annotated[bool, typer.Option("--inverse", help="Larger depth is nearer.")] = False,
    density: _Range = None,
    airlight: _Range = None,
    tint: Annotated[float | None, typer.Option(help="How blue or dusty it can be.")] = None,
    unevenness: Annotated[float | None, typer.Option(help="How patchy, 0 to 1.")] = None,
    distant: Annotated[float | None, typer.Option(help="Share that grows with distance.")] = None,
    dusk: Annotated[float | None, typer.Option(help="Share with dim, coloured light.")] = None,
    linear: Annotated[float | None, typer.Option(help="Share mixed in linear light.")] = None,
    noise: Annotated[float | None, typer.Option(help="The most sensor noise, in levels.")] = None,
    jpeg: Annotated[float | None, typer.Option(help="Share with JPEG damage.")] = None,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """Make pairs from clear photos, with the haze that training's haze.* keys describe."""
    call_with("synthesize", locals())


@verbs.command()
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
    call_with("curate", locals())
