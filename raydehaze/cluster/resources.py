"""Works out the workers that a config gets, and refuses what the cluster can never supply."""

from dataclasses import dataclass, replace

from raydehaze.cluster.autoscaling import grow
from raydehaze.cluster.gpus import count_gpus, gpus_work, has_gpus
from raydehaze.cluster.session import cores, is_embedded, live_nodes
from raydehaze.config.schema import Config
from raydehaze.config.space import SearchConfig
from raydehaze.errors import UserError

_THREADS_BESIDE_A_GPU = 2
_MOST_READERS = 4


@dataclass(frozen=True)
class Workers:
    count: int
    least: int  # An elastic run goes on with as few as this.
    threads: int
    reserved_cpus: float
    reserved_gpus: float
    readers: int = 1  # Tasks that load each of a worker's segments of the plan.

    @property
    def use_gpu(self) -> bool:
        return self.reserved_gpus > 0

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": self.reserved_cpus, "GPU": self.reserved_gpus}

    @property
    def device(self) -> str:
        return "cuda" if self.use_gpu else "cpu"


@dataclass(frozen=True)
class TrialPlan:
    workers: Workers
    concurrency: int
    resources: dict[str, float]  # Of the trial's own process.


def _nodes(use_gpu: bool) -> list[tuple[int, int]]:
    """The CPUs and GPUs of each node that could hold a worker."""
    sizes = [
        (cores() if is_embedded() else int(size.get("CPU", 0)), int(size.get("GPU", 0)))
        for size in (node["Resources"] for node in live_nodes())
    ]
    return [(cpus, gpus) for cpus, gpus in sizes if cpus and (gpus or not use_gpu)]


def count_places(use_gpu: bool, threads: int = 1, per_gpu: int = 1) -> int:
    """How many workers the present nodes hold."""
    return sum(
        min(cpus // threads, gpus * per_gpu if use_gpu else cpus) for cpus, gpus in _nodes(use_gpu)
    )


def plan_workers(config: Config) -> Workers:
    """Ray would wait for ever for resources that cannot come, so they are counted first."""
    wanted, least_threads = config.cluster, config.cluster.cpus_per_worker or 1
    use_gpu = wanted.device == "cuda" or (
        wanted.device == "auto" and has_gpus() and gpus_work(is_required=False)
    )
    count = wanted.workers or (max(1, min(count_gpus(), config.train.batch_size)) if use_gpu else 1)
    least = wanted.min_workers or count
    if not _has_room(least, use_gpu, least_threads) and not grow(
        {"CPU": least_threads, "GPU": use_gpu}, least
    ):
        raise UserError(
            f"This run needs {least} GPU(s), each with {least_threads} CPU(s), and the cluster "
            f"cannot supply them: it has {count_gpus()}. Lower cluster.workers, or set "
            "cluster.device=cpu."
            if use_gpu
            else f"The cluster cannot supply {least} worker(s) of {least_threads} CPU(s) each. "
            "Lower cluster.workers or cluster.cpus_per_worker, or add nodes."
        )
    if use_gpu:
        gpus_work(is_required=True)  # Nodes may have joined.
    threads = wanted.cpus_per_worker or _fair_threads(count, use_gpu)
    spare = min(cpus // (gpus if use_gpu else count) for cpus, gpus in _nodes(use_gpu)) - threads
    cpus = 1 / (2 * count) if is_embedded() else threads
    return Workers(count, least, threads, cpus, int(use_gpu), max(1, min(spare, _MOST_READERS)))


def _has_room(count: int, use_gpu: bool, threads: int) -> bool:
    if is_embedded():  # Its workers share its cores, however many they are.
        return not use_gpu or count_gpus() >= count
    return count_places(use_gpu, threads) >= count


def _fair_threads(count: int, use_gpu: bool) -> int:
    most = max(cpus for cpus, _ in _nodes(use_gpu))
    if use_gpu:
        most = _THREADS_BESIDE_A_GPU
    elif not is_embedded():
        most = most * 3 // 4  # The rest is left for reading.
    placed = min(count, count_places(use_gpu))
    return next((each for each in range(most, 0, -1) if count_places(use_gpu, each) >= placed), 1)


def plan_trials(config: Config, search: SearchConfig) -> TrialPlan:
    """Only as many trials at once as can all hold their workers, so none waits for another."""
    alone, count = plan_workers(config), config.cluster.workers or 1
    if search.trials_per_gpu > 1 and count > 1:
        raise UserError("search.trials_per_gpu needs cluster.workers=1: NCCL ranks cannot share.")
    # Side by side, one thread each gets more from a CPU than one trial with them all.
    threads = config.cluster.cpus_per_worker or 1
    room = count_places(alone.use_gpu, threads, search.trials_per_gpu) // count
    asked = min(search.concurrency or room, search.trials)
    if asked > room and grow(
        {"CPU": threads, "GPU": alone.reserved_gpus / search.trials_per_gpu},
        asked * count,
        is_needed=False,
    ):
        room = asked
    concurrency = max(1, min(room, asked))
    if is_embedded():
        threads = config.cluster.cpus_per_worker or min(
            alone.threads, max(1, cores() // (count * concurrency))
        )
    cpus = int(1000 * alone.reserved_cpus / concurrency) / 1000 if is_embedded() else threads
    gpus = int(1000 * alone.reserved_gpus / search.trials_per_gpu) / 1000
    workers = replace(
        alone, count=count, least=count, threads=threads, reserved_cpus=cpus, reserved_gpus=gpus
    )
    # A trial with several workers only waits for them. It must ask for something, all the same.
    own = {"CPU": cpus, "GPU": gpus} if count == 1 else {"memory": float(1 << 20)}
    return TrialPlan(workers, concurrency, own)
