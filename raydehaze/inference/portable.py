"""A model on its way to the process that will run it."""

import threading
from dataclasses import dataclass

from raydehaze.inference.bundle import Bundle, hash_weights
from raydehaze.inference.compute import Compute
from raydehaze.inference.dehazer import ROUTE_VERSION, Dehazer, check_strength
from raydehaze.storage.location import digest

_placing = threading.Lock()


@dataclass
class PortableModel:
    """It carries its weights, so that process needs no way to the registry."""

    bundle: Bundle
    device: str = "auto"
    precision: str = "auto"
    realtime: bool = False
    strength: float = 1.0
    _placed: Dehazer | None = None

    def __post_init__(self) -> None:
        check_strength(self.strength)

    @property
    def dehazer(self) -> Dehazer:
        """On the device of the process that first asks."""
        with _placing:
            if self._placed is None:
                compute = Compute.choose(self.device, self.precision)
                dehazer = Dehazer(self.bundle.model, self.bundle.working_size, compute)
                dehazer = dehazer.with_strength(self.strength)
                self._placed = dehazer.in_realtime() if self.realtime else dehazer
            return self._placed

    def key(self) -> str:
        """Equal for two only if they give the same pictures."""
        bundle = self.bundle
        settings = bundle.network, bundle.working_size, self.precision, self.realtime
        scaled = [self.strength] * (self.strength != 1)
        return digest([hash_weights(bundle.model), settings, ROUTE_VERSION, *scaled])
