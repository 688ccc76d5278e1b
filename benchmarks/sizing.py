"""What 1 to 64 GPUs ask of storage and the network. The bytes are measured; the rest follows."""

import argparse

import numpy as np

from raydehaze.config.schema import DataConfig
from raydehaze.data.dataset import Dataset, DatasetRef
from raydehaze.data.plan import choose_view
from raydehaze.data.tiles import decode_tiles, encode_tiles
from raydehaze.networks.configs import load_config, recipe_for
from raydehaze.storage.location import Location

SAMPLES, BATCH_A_GPU = 50, 4


def bytes_a_sample(dataset: Dataset) -> float:
    """Of the ranged reads for one pair of 256x256 crops."""
    lengths = []
    for number, pair in enumerate(dataset.pairs[:SAMPLES]):
        window = choose_view(0, number, *dataset.size(pair), DataConfig()).window
        for pixels in dataset.read(pair).values():
            data, offsets = encode_tiles(pixels)

            def read(start: int, length: int, data: bytes = data) -> bytes:
                lengths.append(length)
                return data[start : start + length]

            decode_tiles(read, np.array(offsets), pixels.shape[1], 3, window)
    return 2 * float(np.mean(lengths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", nargs="+", help="The first is used for the table.")
    parser.add_argument("--rate", type=float, default=40, help="Samples a second on one GPU.")
    arguments = parser.parse_args()
    samples = [bytes_a_sample(Dataset(DatasetRef.at(Location.of(s)))) for s in arguments.shards]
    print("MB a sample:", ", ".join(f"{each / 1e6:.2f}" for each in samples))
    gradients = []
    for preset in ("sgdn", "harmo"):
        config = load_config(preset)
        network = recipe_for(config).network
        gradients.append(sum(p.nbytes for p in network.parameters() if p.requires_grad))
        print(f"{preset}: a gradient of {gradients[-1] / 1e6:.0f} MB")
    for gpus in (1, 2, 4, 8, 16, 32, 64):
        rate, ring = gpus * arguments.rate, 2 * (gpus - 1) / gpus
        links = (f"{8e-9 * ring * size * arguments.rate / BATCH_A_GPU:.1f}" for size in gradients)
        cells = (
            gpus,
            gpus * BATCH_A_GPU,
            f"{rate * samples[0] / 1e6:.0f}",
            f"{2 * rate:.0f}",
            *links,
        )
        print("| " + " | ".join(map(str, cells)) + " |")


if __name__ == "__main__":
    main()
