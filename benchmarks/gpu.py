"""Every GPU figure, in one command. It needs neither Ray nor MLflow.

Without a GPU it runs on the CPU, far more slowly, which shows only that it works.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import gpu_training
import harmo_speed
import sgdn_speed
import torch
from rows import HEADER, at_least, at_most
from timing import Work, race

from raydehaze.inference.dehazer import Dehazer
from raydehaze.networks.configs import load_config
from raydehaze.networks.sgdn.model import Sgdn
from raydehaze.storage.location import Location

COMPUTE, BATCH = sgdn_speed.COMPUTE, 4
TRAINED = {"sgdn": {}, "harmo-fast": {"model.depth": False}}  # The depth stages need Ray.


def realtime(preset: str) -> Work:
    """The network alone, on a 1080p frame's small copy."""
    config = load_config(preset)
    dehazer = Dehazer(Sgdn(config.model), config.data.working_size, COMPUTE).in_realtime()
    return partial(dehazer.run, dehazer.shrink(sgdn_speed.noise(1080, 1920)))


def sgdn_rows(repeats: int) -> list[bool]:
    contenders = {
        "image": partial(sgdn_speed.our_inference, 256, 256),
        "plain image": partial(sgdn_speed.peer_inference, None, 256, 256),
        "step": partial(sgdn_speed.our_step, BATCH),
        "plain step": partial(sgdn_speed.peer_step, None, BATCH),
    }
    ms = {name: 1000 * each.seconds for name, each in race(contenders, 1, repeats).items()}
    met = []
    for work in ("image", "step"):
        label = f"`sgdn`, one {work}: {ms[work]:.1f} ms against {ms[f'plain {work}']:.1f}"
        met.append(at_least(label, ms[f"plain {work}"] / ms[work], 3, "x"))
    return [*met, at_most(f"Its step of batch {BATCH}", ms["step"], 50, " ms")]


def harmo_rows(repeats: int) -> list[bool]:
    met, plain = [], race({"plain": harmo_speed.plain}, 1, 3)["plain"].seconds
    for preset, limit in (("harmo", 100), ("harmo-fast", 12)):
        usage = race({preset: partial(harmo_speed.default_path, preset)}, 1, repeats)[preset]
        label = f"`{preset}`, 256x256, against {1000 * plain:.0f} ms in plain fp32 at 25 steps"
        met.append(at_most(label, 1000 * usage.seconds, limit, " ms"))
        met.append(at_most("Its memory", 1000 * usage.gigabytes, 750, " MB"))
    return met


def realtime_rows(repeats: int) -> list[bool]:
    usage = race({name: partial(realtime, name) for name in ("sgdn-small", "sgdn")}, 1, repeats)
    return [
        at_least(f"`{name}` in real-time mode at 1080p", 1 / each.seconds, 120, " frames a second")
        for name, each in usage.items()
    ]


def training_rows(preset: str, pairs: Path, minutes: float) -> bool:
    settings = {"data.uri": str(pairs / "train"), "train.minutes": minutes}
    settings |= {"train.validate_every": None, **TRAINED[preset]}
    with tempfile.TemporaryDirectory() as scratch:
        result = gpu_training.train(preset, settings, Location.of(scratch))
        return gpu_training.rows(f"`{preset}`", *result, pairs)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--pairs", type=Path, help="A folder with train/ and test/, to train both networks on."
    )
    parser.add_argument("--minutes", type=float, default=3, help="Of each training.")
    parser.add_argument("--repeats", type=int, default=30)
    options = parser.parse_args()
    on_gpu = COMPUTE.device.type == "cuda"
    print(f"{torch.cuda.get_device_name() if on_gpu else 'No GPU'}, {COMPUTE}\n\n{HEADER}")
    met = [
        each for rows in (sgdn_rows, harmo_rows, realtime_rows) for each in rows(options.repeats)
    ]
    if options.pairs:
        met += [training_rows(preset, options.pairs, options.minutes) for preset in TRAINED]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
