"""The depth estimator that conditions a network, and its teachers."""

from raydehaze.networks.spec import NetworkSpec

SPEC = NetworkSpec(__name__, model="DepthEstimator", recipe="DepthRecipe", dehazes=False)
