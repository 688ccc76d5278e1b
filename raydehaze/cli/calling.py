"""What the verbs share. Workflows are imported only when called, so `--help` loads no torch."""

import contextlib
import gc
import json
import sys
from importlib import import_module
from typing import Annotated, Any

import typer

from raydehaze.cli.render import render
from raydehaze.errors import UserError

MODEL_HELP = (
    "starter, a bundle folder or URI, models:/NAME/VERSION, models:/NAME@ALIAS, dcp or hazy."
)
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)
]
Workers = Annotated[int | None, typer.Option(help="Use Ray Data, with at most this many actors.")]
Realtime = Annotated[bool, typer.Option("--realtime", help="Run the network on a small copy.")]
Strength = Annotated[float, typer.Option(help="0 gives the input, 1 the model's result.")]
Steps = Annotated[int | None, typer.Option(help="A diffusion model's sampling steps.")]
Seed = Annotated[int, typer.Option(help="A diffusion model's noise.")]
Protocol = Annotated[str, typer.Option(help="rgb or luma, then +cropN, +ssim256.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, typer.Option(help="auto, fp32 or bf16.")]


def call(name: str, as_json: bool, /, *arguments: Any, **options: Any) -> dict[str, Any]:
    """`name` is a verb, or VERB.FUNCTION for another function of its module."""
    verb, _, function = name.partition(".")
    with contextlib.redirect_stdout(sys.stderr):  # Libraries must not spoil the JSON.
        module = import_module(f"raydehaze.workflows.{verb}")
        gc.freeze()
        gc.enable()
        result: dict[str, Any] = getattr(module, function or verb)(*arguments, **options)
    print(json.dumps(result) if as_json else render(verb, result))
    if result.get("failed"):
        raise UserError("Some files were left out:\n" + "\n".join(result["failed"]))
    return result


def call_with(verb: str, options: dict[str, Any]) -> dict[str, Any]:
    """For a verb whose options are its workflow's arguments. Those left out keep its defaults."""
    given = {name: value for name, value in options.items() if value is not None}
    return call(verb, given.pop("as_json"), **given)


def parsed(overrides: list[str] | None) -> dict[str, Any]:
    from raydehaze.config.files import parse_overrides

    return parse_overrides(overrides or [])
