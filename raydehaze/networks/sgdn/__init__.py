"""The Structure Guided Dehazing Network (AAAI 2025). Equation numbers are the paper's."""

from raydehaze.networks.spec import NetworkSpec

SPEC = NetworkSpec(__name__, model="Sgdn", recipe="SgdnRecipe")
