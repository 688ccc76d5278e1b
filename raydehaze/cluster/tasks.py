"""Independent tasks on Ray Data, with results as they finish."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray
import ray.data

from raydehaze.cluster.reports import Sender, relay
from raydehaze.cluster.resources import count_places
from raydehaze.cluster.session import is_embedded
from raydehaze.errors import UserError
from raydehaze.storage.remote import expect_outages

_MOST_BLOCKS = 10_000


def quiet_dataset(name: str, rows: list[dict[str, Any]], most_blocks: int) -> Any:
    dataset = ray.data.from_items(rows, override_num_blocks=min(len(rows), most_blocks))
    dataset.set_name(name)
    dataset.context.enable_progress_bars = False
    dataset.context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    return dataset


class _Runner:
    def __init__(self, work: Callable[[Any], Any], driver: Sender) -> None:
        self._work, self._driver = work, driver

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        expect_outages()
        try:
            with self._driver.forwarding_warnings():
                result = self._work(pickle.loads(row["task"]))
        except UserError as error:  # Ray would bury the message in tracebacks.
            result = error
        return {"result": pickle.dumps(result)}


def run_tasks[T, R](
    name: str, work: Callable[[T], R], tasks: Sequence[T], on_gpus: bool
) -> Iterator[R]:
    if on_gpus:  # Ray would start a process for each task, and each would load its model.
        yield from run_in_actors(name, work, tasks, on_gpus, None)
        return
    with relay() as driver:
        runner = _Runner(work, driver)
        yield from _results(_queue(name, tasks).map(lambda row: runner(row), num_cpus=1))


def run_in_actors[T, R](
    name: str, work: Callable[[T], R], tasks: Sequence[T], on_gpus: bool, most_actors: int | None
) -> Iterator[R]:
    """Each gets `work` once. Only `most_actors` makes a cluster grow for more than one."""
    room = max(1, count_places(on_gpus))
    most = min(most_actors or room, len(tasks))
    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=most, initial_size=min(most, room))
    needs = {"num_cpus": 1, "num_gpus": int(on_gpus)}
    if is_embedded():  # No node can be lost here, and restartable actors print an error.
        needs["max_restarts"] = 0
    with relay() as driver:
        with warnings.catch_warnings(action="ignore"):  # Ray offers no other way to say so.
            done = _queue(name, tasks).map(
                _Runner, fn_constructor_args=(work, driver), compute=pool, **needs
            )
        yield from _results(done)


def _queue(name: str, tasks: Sequence[Any]) -> Any:
    return quiet_dataset(name, [{"task": pickle.dumps(task)} for task in tasks], _MOST_BLOCKS)


def _results(done: Any) -> Iterator[Any]:
    for batch in done.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
        for result in map(pickle.loads, batch["result"].to_pylist()):
            if isinstance(result, UserError):
                raise result
            yield result
