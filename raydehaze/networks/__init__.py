"""The networks, by the name that configs and bundles use."""

from raydehaze.inference.model import Model
from raydehaze.networks.affine.model import Affine
from raydehaze.networks.depth.model import DepthEstimator
from raydehaze.networks.harmo.model import HarmoDehazeDiffusion
from raydehaze.networks.sgdn.model import Sgdn

MODELS: dict[str, type[Model]] = {
    "sgdn": Sgdn,
    "harmo": HarmoDehazeDiffusion,
    "affine": Affine,
    "depth": DepthEstimator,
}
