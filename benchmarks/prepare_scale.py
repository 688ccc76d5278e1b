"""Pairing at the size of RESIDE OTS, and how `prepare` grows from 1,000 pairs to 10,000."""

import argparse
import itertools
import shutil
import sys
import time
from pathlib import Path

from generated import clear_photos, write_pairs
from rows import at_most
from timing import PROGRAM, watch

from raydehaze.data.pairing import pair_files
from raydehaze.storage.location import Location

SIZE = (620, 460)


def ots_names() -> list[str]:
    """2,061 scenes, each under 5 airlights and 7 densities."""
    hazes = list(
        itertools.product((0.8, 0.85, 0.9, 0.95, 1), (0.04, 0.06, 0.08, 0.1, 0.12, 0.16, 0.2))
    )
    return [f"hazy/part{n % 4}/{n:04}_{a}_{b}.jpg" for n in range(2061) for a, b in hazes]


def size_of(folder: Path) -> int:
    return sum(file.size for file in Location.of(folder).files())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="Pairs, whose clear images the PNG files are made from.")
    parser.add_argument("scratch", type=Path, help="A folder with 12 GB free.")
    parser.add_argument("--names", type=Path, help="OTS's hazy names, in place of lookalikes.")
    arguments = parser.parse_args()
    hazy = arguments.names.read_text().split() if arguments.names else ots_names()
    clear = {f"clear/{name.rpartition('/')[2].partition('_')[0]}.jpg" for name in hazy}
    start = time.perf_counter()
    matches = pair_files([*hazy, *clear]).matches
    met = [
        at_most(f"{len(matches)} of {len(hazy)} names paired", time.perf_counter() - start, 5, " s")
    ]

    photos, runs = clear_photos(arguments.photos), []
    for pairs in (1000, 10_000):
        source = write_pairs(photos, arguments.scratch / f"pairs-{pairs}", SIZE, pairs // 10, 10)
        out = arguments.scratch / "shards"
        runs.append(watch([*PROGRAM, "prepare", source, "--out", out]))
        print(f"{pairs} pairs: {runs[-1].seconds:.1f} s, {runs[-1].gigabytes:.2f} GB at most")
        met.append(
            at_most("  Bytes, against the source's", size_of(out) / size_of(source), 2.5, "x")
        )
        shutil.rmtree(out)
    met.append(at_most("Time", runs[1].seconds / runs[0].seconds, 12, "x"))
    met.append(at_most("Memory", runs[1].gigabytes / runs[0].gigabytes, 1.3, "x"))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
