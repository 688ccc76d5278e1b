"""Works out the workers that a config gets, and refuses what the cluster cannot supply."""

from dataclasses import dataclass

import ray

from raydehaze.cluster.session import cores, is_embedded, on_node
from raydehaze.config.schema import Config
from raydehaze.config.space import SearchConfig
from raydehaze.errors import UserError
from raydehaze.storage import Location

_THREADS_BESIDE_A_GPU = 2


@dataclass(frozen=True)
class Workers:
    count: int
    threads: int
    reserved_cpus: float
    reserved_gpus: float

    @property
    def use_gpu(self) -> bool:
        return self.reserved_gpus > 0


@dataclass(frozen=True)
class TrialPlan:
    workers: Workers
    concurrency: int
    resources: dict[str, float]  # Of the trial's own process.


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
        return Workers(count, wanted.cpus_per_worker or threads, 1 / (2 * count), int(use_gpu))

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
    return Workers(count, threads, threads, int(use_gpu))


def plan_trials(config: Config, search: SearchConfig) -> TrialPlan:
    """Only as many trials at once as can all hold their workers, so none waits for another."""
    alone, count = plan_workers(config), config.cluster.workers or 1
    if search.trials_per_gpu > 1 and count > 1:
        raise UserError("search.trials_per_gpu needs cluster.workers=1: NCCL ranks cannot share.")
    # Side by side, one thread each gets more from a CPU than one trial with them all.
    threads = config.cluster.cpus_per_worker or 1
    node_cpus = [cores()] if is_embedded() else [int(node.get("CPU", 0)) for node in _nodes()]
    places = sum(cpus // threads for cpus in node_cpus)
    if count > 1 and not is_embedded():  # Ray Data needs one whole CPU left over.
        places = min(places, (sum(node_cpus) - 1) // threads)
    if alone.use_gpu:
        places = min(places, int(ray.cluster_resources()["GPU"]) * search.trials_per_gpu)
    concurrency = max(1, min(places // count, search.concurrency or search.trials, search.trials))
    if is_embedded():
        threads = config.cluster.cpus_per_worker or min(
            alone.threads, max(1, cores() // (count * concurrency))
        )
    cpus = int(1000 * alone.reserved_cpus / concurrency) / 1000 if is_embedded() else threads
    gpus = int(1000 * alone.reserved_gpus / search.trials_per_gpu) / 1000
    workers = Workers(count, threads, cpus, gpus)
    # A trial with several workers only waits for them. It must ask for something, all the same.
    own = {"CPU": cpus, "GPU": gpus} if count == 1 else {"memory": float(1 << 20)}
    return TrialPlan(workers, concurrency, own)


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
