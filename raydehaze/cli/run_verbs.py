"""The verbs that start and manage work."""

from typing import Annotated, Any

import typer

import raydehaze
from raydehaze.cli import render
from raydehaze.cli.calling import Address, Json, Overrides, TrustCode, Verb, parsed, show
from raydehaze.errors import UserError

verbs = typer.Typer()


def _checked(verb: str, first: str, overrides: Overrides) -> tuple[str, dict[str, Any]]:
    from raydehaze.cli.checks import check_config, split_arguments
    from raydehaze.config.identity import is_resumption

    name, settings = split_arguments(first, overrides)
    if verb == "run" or not is_resumption(settings):  # The rest may be stored with the run.
        check_config(verb, name, settings)
    return name, settings


@verbs.command(cls=Verb)
def train(
    config: Annotated[
        str,
        typer.Argument(
            help="A preset, such as sgdn-small, or a YAML file. To resume, run.name=NAME."
        ),
    ],
    overrides: Overrides = None,
    seeds: Annotated[int | None, typer.Option(help="Train this many models, side by side.")] = None,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Train, validate, track and register a model."""
    config, settings = _checked("train", config, overrides)
    show(
        lambda: raydehaze.train(config, settings, seeds=seeds, trust_code=trust_code),
        render.train,
        as_json,
    )


@verbs.command(cls=Verb)
def tune(
    space: Annotated[
        str,
        typer.Argument(
            help="A shipped space, such as sgdn-losses, or a file. To continue, run.name=NAME."
        ),
    ],
    overrides: Overrides = None,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Search loss weights, schedules, samplers or any other keys."""
    space, settings = _checked("tune", space, overrides)
    show(lambda: raydehaze.tune(space, settings, trust_code=trust_code), render.tune, as_json)


@verbs.command(cls=Verb)
def run(
    pipeline: Annotated[str, typer.Argument(help="A shipped pipeline, such as demo, or a file.")],
    overrides: Overrides = None,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Run a pipeline's stages in order, skipping what is finished."""
    pipeline, settings = _checked("run", pipeline, overrides)
    show(lambda: raydehaze.run(pipeline, settings, trust_code=trust_code), render.run, as_json)


@verbs.command(cls=Verb)
def submit(
    context: typer.Context,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- VERB", show_default=False)
    ] = None,
    address: Address = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it is submitted.")] = False,
    shown: Annotated[
        str | None,
        typer.Option("--show", metavar="JOB", help="Give a job's progress, or why it failed."),
    ] = None,
    follow: Annotated[str | None, typer.Option(metavar="JOB", help="Stream a job's log.")] = None,
    stop: Annotated[str | None, typer.Option(metavar="JOB", help="Stop a job, resumably.")] = None,
    python: Annotated[str, typer.Option(help="The interpreter on the cluster.")] = "python",
    as_json: Json = False,
) -> None:
    """Run any other verb as a Ray job, or show, follow or stop one."""
    from raydehaze.workflows import submit as jobs

    actions = {jobs.show: shown, jobs.follow: follow, jobs.stop: stop}
    asked = [(action, job) for action, job in actions.items() if job]
    if len(asked) + bool(command) != 1:
        raise UserError("Give one of: -- VERB ..., --show JOB, --follow JOB or --stop JOB.")
    if command:
        from raydehaze.cli.checks import check_command  # It imports torch.

        as_json |= "--json" in command
        command += ["--json"] * (as_json and "--json" not in command)
        config, paths = check_command(context.find_root().command, command)
        result = show(
            lambda: raydehaze.submit(
                command, address=address, config=config, paths=paths, detach=detach, python=python
            ),
            render.submit,
            as_json,
        )
    else:
        [(action, job)] = asked
        result = show(lambda: action(job, address=address), render.submit, as_json)
    if follow or (command and not detach):
        raise typer.Exit(result["exit_code"] or 0)


@verbs.command(cls=Verb)
def check(overrides: Overrides = None, as_json: Json = False) -> None:
    """Test whether this machine or cluster is ready to train.

    It tries versions, devices, storage, MLflow, links and a few steps.
    It takes the keys run.storage, data.uri, data.photos, cluster.device, cluster.workers and
    train.precision.
    """
    if not show(lambda: raydehaze.check(parsed(overrides)), render.check, as_json)["passed"]:
        raise typer.Exit(1)


@verbs.command(cls=Verb)
def init(
    folder: Annotated[str, typer.Argument(help="Where the copies go.")], as_json: Json = False
) -> None:
    """Copy out pipelines, spaces, examples and cluster files."""
    show(lambda: raydehaze.init(folder), render.init, as_json)
