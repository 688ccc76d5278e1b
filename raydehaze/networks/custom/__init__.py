"""The user's own `nn.Module`, named by `model.target`."""

from raydehaze.networks.spec import NetworkSpec

SPEC = NetworkSpec(__name__, model="Custom", recipe="CustomRecipe")
