"""Times an all-reduce between workers that are started and joined as a training's are."""

import time
import uuid

import ray.train
import torch
from ray.train.torch import TorchTrainer, get_device
from torch import distributed

from raydehaze.cluster.group import GroupConfig
from raydehaze.cluster.internals import memory_storage
from raydehaze.cluster.reports import relay
from raydehaze.cluster.resources import Workers
from raydehaze.cluster.train import in_background, root_cause, train_settings
from raydehaze.cluster.watch import watching
from raydehaze.errors import RunError

_BYTES, _ROUNDS = 48 << 20, 3  # About one gradient of SGDN.
_PATIENCE_SECONDS = 120


def all_reduce_speed(workers: Workers) -> float:
    """In Gbit/s through each worker's link."""
    speeds: list[float] = []
    with train_settings(), watching(workers), relay(speeds.append) as driver:
        trainer = TorchTrainer(
            lambda: driver.send_last(_measure()),
            torch_config=GroupConfig(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers.count,
                use_gpu=workers.use_gpu,
                resources_per_worker=workers.resources,
                placement_strategy="SPREAD",
            ),
            run_config=ray.train.RunConfig(f"check-{uuid.uuid4().hex[:8]}", **memory_storage()),
        )
        try:
            in_background(trainer.fit).result(_PATIENCE_SECONDS)
        except ray.train.TrainingFailedError as error:
            raise root_cause(error) from None
        except TimeoutError:
            raise RunError(f"The workers did not finish in {_PATIENCE_SECONDS} s.") from None
    return min(speeds)


def _measure() -> float:
    size, seconds = distributed.get_world_size(), []
    for _ in range(1 + _ROUNDS):  # The first sets up the connections.
        values = torch.ones(_BYTES // 4, device=get_device())
        distributed.all_reduce(torch.zeros(1))  # From host to host, as in each training step.
        began = time.perf_counter()
        distributed.all_reduce(values)
        values[0].item()
        seconds.append(time.perf_counter() - began)
        if not (values == size).all():
            raise RunError("The sum came back wrong.")
    return 8e-9 * _BYTES * 2 * (size - 1) / size / min(seconds[1:])
