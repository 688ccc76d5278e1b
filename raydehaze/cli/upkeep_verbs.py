"""The verbs that look after a storage and a registry."""

from typing import Annotated

import typer

import raydehaze
from raydehaze.cli import render
from raydehaze.cli.calling import Address, Json, Storage, TrustCode, Verb, show

verbs = typer.Typer()


@verbs.command("list", cls=Verb)
def list_(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(metavar="runs|searches|jobs|models", show_default=False),
    ] = None,
    storage: Storage = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Show runs, searches, jobs and models."""
    show(
        lambda: raydehaze.list(kinds or (), storage=storage, address=address),
        render.listed,
        as_json,
    )


@verbs.command(cls=Verb)
def register(
    model: Annotated[str, typer.Argument(help="A bundle folder or URI, or any other model.")],
    name: Annotated[str, typer.Option(help="Its name in the registry.")],
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Put a model that was made elsewhere into the registry."""
    show(lambda: raydehaze.register(model, name, trust_code=trust_code), render.register, as_json)


@verbs.command(cls=Verb)
def prune(
    storage: Storage = None,
    yes: Annotated[bool, typer.Option("--yes", help="Delete them.")] = False,
    as_json: Json = False,
) -> None:
    """Show what storage can be freed, and free it with --yes."""
    show(lambda: raydehaze.prune(storage, yes=yes), render.prune, as_json)
