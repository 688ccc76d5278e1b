"""Works out the workers that a config gets, and refuses what the cluster cannot supply."""

from dataclasses import dataclass

import ray

from raydehaze.cluster.session import cores, is_embedded, on_node
from raydehaze.config.schema import Config
from raydehaze.errors import UserError
from raydehaze.storage import Location

_THREADS_BESIDE_A_GPU = 2


@dataclass(frozen=True)
class Workers:
    count: int
    use_gpu: bool
    threads: int
    reserved_cpus: float


def _nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def plan_workers(config: Config) -> Workers:
    """Ray would wait for ever for resources that are not there, so they are counted first."""
    wanted, gpus = config.cluster, int(ray.cluster_resources().get("GPU", 0))
    use_gpu = wanted.device == "cuda" or (wanted.device == "auto" and gpus > 0)
    count = wanted.workers or (max(1, min(gpus, config.train.batch_size)) if use_gpu else 1)
    if use_gpu and count > gpus:
        raise UserError(
            f"This run needs {count} GPU(s) and the cluster has {gpus}. "
            "Lower cluster.workers, or set cluster.device=cpu."
        )
    if is_embedded():
        share = max(1, cores() // count)
        threads = min(share, _THREADS_BESIDE_A_GPU) if use_gpu else share
        return Workers(count, use_gpu, wanted.cpus_per_worker or threads, 1 / (2 * count))

    node_cpus = [int(node.get("CPU", 0)) for node in _nodes()]

    def fits(threads: int) -> bool:  # Ray Data needs one whole CPU left over.
        places = sum(cpus // threads for cpus in node_cpus)
        return places >= count and count * threads < sum(node_cpus)

    most = _THREADS_BESIDE_A_GPU if use_gpu else max(1, max(node_cpus) * 3 // 4)
    choices = [wanted.cpus_per_worker] if wanted.cpus_per_worker else range(most, 0, -1)
    if (threads := next(filter(fits, choices), 0)) == 0:
        raise UserError(
            f"The cluster's {sum(node_cpus)} CPU(s) cannot hold {count} worker(s) and still load "
            "data. Lower cluster.workers or cluster.cpus_per_worker, or add nodes."
        )
    return Workers(count, use_gpu, threads, threads)


def require_shared(location: Location) -> None:
    """Refuse a folder that some node of the cluster does not see."""
    if not location.is_local or len(_nodes()) == 1:
        return
    probe = ray.remote(num_cpus=0)(Location.is_file)
    with location.marker() as marker:
        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
        seen = [probe.options(scheduling_strategy=on_node(node)).remote(marker) for node in nodes]
        if not all(ray.get(seen)):
            raise UserError(
                f"{location} is local to one of the cluster's nodes. Set run.storage to an s3:// "
                "prefix or a shared folder."
            )
