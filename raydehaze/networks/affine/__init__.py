"""A pretrained encoder that predicts a gain and an offset for each pixel."""

from raydehaze.networks.spec import NetworkSpec

SPEC = NetworkSpec(__name__, model="Affine", recipe="AffineRecipe")
