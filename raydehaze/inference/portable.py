"""A model on its way to the process that will run it."""

import threading
from dataclasses import dataclass

from raydehaze.errors import UserError
from raydehaze.inference.bundle import Bundle
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import Dehazer

REALTIME_SIZE = 256
_placing = threading.Lock()


@dataclass
class PortableModel:
    """It carries its weights, so that process needs no way to the registry."""

    bundle: Bundle
    device: str = "auto"
    precision: str = "auto"
    realtime: bool = False
    _placed: Dehazer | None = None

    def __post_init__(self) -> None:
        if self.bundle.network == "depth":
            raise UserError("That is a depth estimator, not a dehazing model.")

    @property
    def dehazer(self) -> Dehazer:
        """On the device of the process that first asks."""
        with _placing:
            if self._placed is None:
                sizes = (self.bundle.working_size, REALTIME_SIZE * self.realtime)
                compute = Compute.choose(self.device, self.precision)
                self._placed = Dehazer(
                    self.bundle.model, min(filter(None, sizes), default=None), compute
                )
            return self._placed
