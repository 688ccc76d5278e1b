"""The verbs that start and manage work."""

from typing import Annotated

import typer

from raydehaze.cli.calling import Json, Overrides, call, parsed
from raydehaze.errors import UserError

verbs = typer.Typer()


def _call_configured(verb: str, name: str, overrides: Overrides, as_json: bool) -> None:
    from raydehaze.cli.checks import check_config

    check_config(verb, name, settings := parsed(overrides))
    call(verb, as_json, name, settings)


@verbs.command()
def train(
    config: Annotated[str, typer.Argument(help="A preset, such as sgdn-small, or a YAML file.")],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Train, validate, track and register a model."""
    _call_configured("train", config, overrides, as_json)


@verbs.command()
def tune(
    space: Annotated[str, typer.Argument(help="A shipped space, such as sgdn-losses, or a file.")],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Search loss weights, schedules, samplers or any other keys."""
    _call_configured("tune", space, overrides, as_json)


@verbs.command()
def run(
    pipeline: Annotated[str, typer.Argument(help="A shipped pipeline, such as demo, or a file.")],
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Run a pipeline's stages in order, skipping what is finished."""
    _call_configured("run", pipeline, overrides, as_json)


@verbs.command()
def submit(
    context: typer.Context,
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
    from raydehaze.cli.checks import check_command

    jobs = {key: job for key, job in {"show": show, "follow": follow, "stop": stop}.items() if job}
    if len(jobs) + bool(command) != 1:
        raise UserError("Give one of: -- VERB ..., --show JOB, --follow JOB or --stop JOB.")
    if command:
        as_json |= "--json" in command
        command += ["--json"] * (as_json and "--json" not in command)
        options = {
            "config": check_command(context.find_root().command, command),
            "detach": detach,
            "python": python,
        }
        result = call("submit", as_json, command, address=address, **options)
    else:
        action, job = jobs.popitem()
        result = call(f"submit.{action}", as_json, job, address=address)
    if follow or (command and not detach):
        raise typer.Exit(result["exit_code"])


@verbs.command()
def init(
    folder: Annotated[str, typer.Argument(help="Where the copies go.")], as_json: Json = False
) -> None:
    """Copy out pipelines/, tune_spaces/ and infra/, to edit."""
    call("init", as_json, folder)
