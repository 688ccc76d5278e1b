"""What the verbs share. Workflows are imported only when called, so `--help` loads no torch."""

import contextlib
import json
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from raydehaze.errors import UserError

MODEL_HELP = (
    "starter, a bundle folder or URI, models:/NAME/VERSION, models:/NAME@ALIAS, dcp or hazy."
)
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="KEY=VALUE", show_default=False)]
Workers = Annotated[int | None, typer.Option(help="Use Ray Data, with at most this many actors.")]
Realtime = Annotated[bool, typer.Option("--realtime", help="Run the network on a small copy.")]
Strength = Annotated[float, typer.Option(help="0 gives the input, 1 the model's result.")]
Steps = Annotated[int | None, typer.Option(help="A diffusion model's sampling steps.")]
Seed = Annotated[int, typer.Option(help="A diffusion model's noise.")]
Protocol = Annotated[str, typer.Option(help="rgb or luma, then +cropN, +ssim256.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[str, typer.Option(help="auto, fp32, bf16 or fp16.")]
Storage = Annotated[str | None, typer.Option(help="The runs' run.storage, if they had one.")]
Address = Annotated[
    str | None, typer.Option(help="The Ray dashboard's URL. By default, RAY_ADDRESS.")
]
TrustCode = Annotated[bool, typer.Option("--trust-code", help="Let a model's own Python code run.")]


class Verb(TyperCommand):
    """Refuses a repeated option that takes one value, of which only the last would count."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for option, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            is_plain_flag = getattr(option, "is_flag", False) and not option.secondary_opts
            if count > 1 and not (option.multiple or is_plain_flag):
                raise UserError(
                    f"{self.name} takes {option.opts[0]} once, and it is given {count} times."
                )
        return super().parse_args(ctx, args)


def show[R: Mapping[str, object]](
    call: Callable[[], R], as_text: Callable[[R], str], as_json: bool
) -> R:
    with contextlib.redirect_stdout(sys.stderr):  # Libraries must not spoil the JSON.
        result = call()
    print(json.dumps(result) if as_json else as_text(result))
    if isinstance(failed := result.get("failed"), list) and failed:
        raise UserError("Some files were left out:\n" + "\n".join(failed))
    return result


def parsed(overrides: list[str] | None) -> dict[str, Any]:
    from raydehaze.config.files import parse_overrides

    return parse_overrides(overrides or [])
