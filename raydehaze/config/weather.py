"""The ranges that synthetic haze is drawn from: the `haze` section, and `synthesize`'s options."""

from dataclasses import dataclass

from raydehaze.config.fields import setting
from raydehaze.errors import UserError


@dataclass(frozen=True)
class Weather:
    density: tuple[float, float] = setting(
        (0.2, 1.9), "Lowest and highest optical depth, at a middling distance.", least=0, most=10
    )
    airlight: tuple[float, float] = setting(
        (0.5, 1.05), "Lowest and highest brightness of daytime haze.", least=0, most=1.2
    )
    tint: float = setting(
        0.12, "How far its colour goes from grey, to blue or to dust.", least=0, most=0.5
    )
    unevenness: float = setting(0.75, "How patchy it can be.", least=0, most=1)
    distant: float = setting(
        0.8, "Share that thickens with distance. The rest hangs like smoke.", least=0, most=1
    )
    dusk: float = setting(0.08, "Share with dim and strongly coloured light.", least=0, most=1)
    linear: float = setting(
        0.3, "Share that is mixed in linear light, and not in sRGB.", least=0, most=1
    )
    noise: float = setting(2.0, "The most sensor noise at white, in levels.", least=0, most=50)
    jpeg: float = setting(0.25, "Share that gets JPEG damage.", least=0, most=1)

    def __post_init__(self) -> None:
        for name in ("density", "airlight"):
            low, high = getattr(self, name)
            if low > high:
                raise UserError(f"The haze's {name} must be LOW and then HIGH, not {low}, {high}.")
