"""Where a search keeps each trial's record and weights."""

from dataclasses import asdict

from raydehaze.search.trial import Trial
from raydehaze.storage.location import Location

RERUNS, SEEDS = "reruns", "seeds"  # Further stores: in a search's folder, and in a run's.


class TrialStore:
    def __init__(self, root: Location) -> None:
        self.root, self._records, self._weights = root, root / "trials", root / "weights"

    def load(self) -> list[Trial]:
        names = [file.name for file in self._records.files() if file.name.endswith(".json")]
        return [Trial(**(self._records / name).read_json()) for name in names]

    def save(self, trial: Trial) -> None:
        (self._records / f"{trial.number:04}.json").write_json(asdict(trial))

    def folder(self, number: int) -> Location:
        return self._weights / f"{number:04}"
