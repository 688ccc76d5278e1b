"""The networks, by the name that configs and bundles use."""

from raydehaze.models.affine.network import Affine
from raydehaze.models.base import Model
from raydehaze.models.depth import DepthEstimator
from raydehaze.models.harmo.network import HarmoDehazeDiffusion
from raydehaze.models.sgdn.network import Sgdn

MODELS: dict[str, type[Model]] = {
    "sgdn": Sgdn,
    "harmo": HarmoDehazeDiffusion,
    "affine": Affine,
    "depth": DepthEstimator,
}
