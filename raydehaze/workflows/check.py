"""`check`: whether this machine, or each node of a cluster, can train."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from raydehaze.cluster import session
from raydehaze.cluster.all_reduce import all_reduce_speed
from raydehaze.cluster.gpus import count_gpus, has_gpus
from raydehaze.cluster.nodes import Failure, address_of, ask_nodes
from raydehaze.cluster.resources import Workers, plan_workers
from raydehaze.cluster.scope import cluster_scope
from raydehaze.config.schema import Config
from raydehaze.diagnosis import NodeCheck, finding, versions
from raydehaze.errors import RunError, UserError, suggest
from raydehaze.networks.configs import load_config
from raydehaze.results import Checked, Finding
from raydehaze.runs.record import storage_at
from raydehaze.runs.training_data import TrainingData
from raydehaze.storage.location import Location
from raydehaze.tracking.store import check_registry, open_client, tracking_uri
from raydehaze.training.rehearsal import rehearse

_KEYS = (
    "run.storage",
    "data.uri",
    "data.photos",
    "cluster.device",
    "cluster.workers",
    "train.precision",
)
_DRIVER, _CLUSTER = "driver", "cluster"
_NETWORK_FIX = (
    "Let the nodes reach one another on all ports. If they must use another network than Ray's, "
    "name its interface in GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME on each."
)


def check(overrides: Mapping[str, Any] | None = None) -> Checked:
    """`overrides` name the storage, the data and the workers that a training will get."""
    for key in (overrides := overrides or {}):
        if key not in _KEYS:
            raise UserError(f"`check` takes no key '{key}'. {suggest(key, _KEYS)}")
    config = load_config("sgdn", {**overrides, "train.batch_size": 1 << 20})  # Any workers fit.
    findings = list(_findings(config))
    return {"passed": all(each["passed"] for each in findings), "findings": findings}


def _findings(config: Config) -> Iterator[Finding]:
    storage, files = storage_at(config.run.storage), list[Location]()

    def look_at_storage() -> str:
        storage.check_writable()
        files.append(stack.enter_context(storage.marker()))
        return f"It writes to {storage}"

    def look_at_data() -> str:
        files.extend((data := TrainingData.find(config.data)).sample_files())
        return f"It finds images in {data.label}"

    with cluster_scope(), ExitStack() as stack:
        yield finding(_DRIVER, "mlflow", _look_at_mlflow)
        yield (writing := finding(_DRIVER, "storage", look_at_storage))
        if config.data.uris or config.data.photos:
            yield finding(_DRIVER, "data", look_at_data)
        session.connect()
        yield from _cluster_findings(config, files, storage if writing["passed"] else None)


def _look_at_mlflow() -> str:
    check_registry()
    open_client().search_registered_models(max_results=1)
    return f"{tracking_uri()} answers. The workers need no way to it"


def _cluster_findings(
    config: Config, files: list[Location], storage: Location | None
) -> Iterator[Finding]:
    planned: list[Workers] = []

    def plan() -> str:
        planned.append(workers := plan_workers(config))
        return f"A training gets {workers.count}, on {'GPUs' if workers.use_gpu else 'CPUs'}"

    yield finding(_CLUSTER, "workers", plan)  # First, because it may start nodes.
    on_gpus = planned[0].use_gpu if planned else config.cluster.device != "cpu" and has_gpus()
    nodes = sorted(session.live_nodes(), key=address_of)
    sizes = {node["NodeID"]: node["Resources"] for node in nodes}
    gpus = {
        node: int(size.get("GPU", 0)) * on_gpus
        for node, size in sizes.items()
        if size.get("GPU" if on_gpus else "CPU")
    }
    ask = NodeCheck(
        versions(), files, storage, rehearse("cpu", "fp32"), gpus, config.train.precision
    )
    for node, answer in ask_nodes(nodes, ask, uses_gpu=on_gpus):
        if isinstance(answer, Failure):
            yield Finding(place=address_of(node), check="node", passed=False, detail=answer.message)
        else:
            yield from answer
    if planned:
        # On CPUs, one for each node. A lone machine still tries two.
        usual = count_gpus() if on_gpus else max(len(gpus), 2 * session.is_embedded())
        cluster = replace(config.cluster, workers=config.cluster.workers or usual)
        workers = plan_workers(replace(config, cluster=cluster))
        yield finding(_CLUSTER, "all-reduce", functools.partial(_look_at_links, workers))


def _look_at_links(workers: Workers) -> str:
    try:
        speed = all_reduce_speed(workers)
    except RunError as error:
        raise RunError(f"{str(error).splitlines()[0]} {_NETWORK_FIX}") from None
    if workers.count == 1:
        return "It works. One worker has no link to time"
    return f"{speed:.1f} Gbit/s between {workers.count} workers"
