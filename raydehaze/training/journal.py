"""What outlasts the process: reports to the tracker, and checkpoints. Only rank 0 writes them."""

import time
from collections import deque
from dataclasses import replace

from raydehaze.training.checkpoints import Checkpoints, Position
from raydehaze.training.job import Job, Report, Tracker
from raydehaze.training.learner import Learner

_POINTS_IN_A_CHECKPOINT = 2000


class Journal:
    def __init__(self, job: Job, learner: Learner, track: Tracker) -> None:
        self.checkpoints = Checkpoints(job.folder, job.lease)
        self._train, self._learner, self._track = job.config.train, learner, track
        self._leads = learner.runtime.rank == 0
        self._curves: deque[Report] = deque(maxlen=_POINTS_IN_A_CHECKPOINT)
        self._saved_at = time.monotonic()

    def resume(self) -> Position | None:
        """Put the learner back to the newest whole checkpoint, if there is one."""
        restored = self.checkpoints.restore()
        notes = [f"The checkpoint {folder} is damaged." for folder in self.checkpoints.damaged]
        step = restored.position.step if restored else 0
        if restored:
            self._learner.load_state_dict(restored.state)
            for report in restored.curves:
                self.report(report)
        if restored or notes:
            notes += [f"Resuming from step {step} on {self._learner.runtime.world_size} worker(s)."]
            self.report(Report(step, 0, note=" ".join(notes)))
        return restored.position if restored else None

    def report(self, report: Report) -> bool:
        """Whether the tracker asks the run to stop."""
        if report.metrics:
            self._curves.append(replace(report, pictures=[], has_checkpoint=False))
        return self._leads and bool(self._track(report))

    def checkpoint_due(self, step: int) -> bool:
        is_late = time.monotonic() - self._saved_at >= 60 * self._train.checkpoint_minutes
        return is_late or step % self._train.checkpoint_every == 0

    def checkpoint(self, position: Position) -> None:
        if self._leads:
            self.checkpoints.save(position, self._learner.state_dict(), self._curves)
        self._saved_at = time.monotonic()
