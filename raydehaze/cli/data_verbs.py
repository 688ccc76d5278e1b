"""The verbs that make data."""

from typing import Annotated

import typer

import raydehaze
from raydehaze.cli import render
from raydehaze.cli.calling import (
    Json,
    Verb,
    show,
)
from raydehaze.config.curation import Limits
from raydehaze.config.weather import Weather

verbs = typer.Typer()
_Range = Annotated[tuple[float, float], typer.Option(metavar="LOW HIGH")]


@verbs.command(cls=Verb)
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
    show(
        lambda: raydehaze.prepare(
            source or (),
            out,
            hazy=hazy,
            clear=clear,
            depth=depth,
            masks=masks,
            test=test or (),
            validation=validation or (),
            skip_bad=skip_bad,
        ),
        render.prepare,
        as_json,
    )


@verbs.command(cls=Verb)
def synthesize(
    clear: Annotated[str, typer.Argument(help="A folder or s3:// prefix of clear photos.")],
    out: Annotated[str, typer.Option(help="Where the pairs go.")],
    variants: Annotated[int, typer.Option(help="Hazy images per photo.")] = 4,
    depth_maps: Annotated[str | None, typer.Option(help="A folder of the photos' depth.")] = None,
    depth_model: Annotated[
        str | None, typer.Option(help="A transformers depth model, or a run's estimator folder.")
    ] = None,
    inverse: Annotated[bool, typer.Option("--inverse", help="Larger depth is nearer.")] = False,
    density: _Range = Weather.density,
    airlight: _Range = Weather.airlight,
    tint: Annotated[float, typer.Option(help="How blue or dusty it can be.")] = Weather.tint,
    unevenness: Annotated[float, typer.Option(help="How patchy, 0 to 1.")] = Weather.unevenness,
    distant: Annotated[
        float, typer.Option(help="Share that grows with distance.")
    ] = Weather.distant,
    dusk: Annotated[float, typer.Option(help="Share with dim, coloured light.")] = Weather.dusk,
    linear: Annotated[float, typer.Option(help="Share mixed in linear light.")] = Weather.linear,
    noise: Annotated[float, typer.Option(help="The most sensor noise, in levels.")] = Weather.noise,
    jpeg: Annotated[float, typer.Option(help="Share with JPEG damage.")] = Weather.jpeg,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """Make pairs from clear photos, with synthetic haze."""
    show(
        lambda: raydehaze.synthesize(
            clear,
            out,
            variants=variants,
            depth_maps=depth_maps,
            depth_model=depth_model,
            inverse=inverse,
            density=density,
            airlight=airlight,
            tint=tint,
            unevenness=unevenness,
            distant=distant,
            dusk=dusk,
            linear=linear,
            noise=noise,
            jpeg=jpeg,
            seed=seed,
        ),
        render.synthesize,
        as_json,
    )


@verbs.command(cls=Verb)
def curate(
    frames: Annotated[
        str, typer.Argument(help="Timestamped frames or videos, a folder for each camera.")
    ],
    out: Annotated[str, typer.Option(help="Where the pairs go.")],
    max_hours: Annotated[float, typer.Option(help="From a frame to its reference.")] = Limits.hours,
    max_shift: Annotated[float, typer.Option(help="Of the short side.")] = Limits.shift,
    max_moved: Annotated[
        float, typer.Option(help="Share of the view that an object may cover.")
    ] = Limits.moved,
    as_json: Json = False,
) -> None:
    """Make pairs from a fixed camera's frames."""
    show(
        lambda: raydehaze.curate(
            frames, out, max_hours=max_hours, max_shift=max_shift, max_moved=max_moved
        ),
        render.curate,
        as_json,
    )
