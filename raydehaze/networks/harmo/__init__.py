"""HarmoDehazeDiffusion: a depth-guided diffusion model. Equation numbers are the paper's."""

from raydehaze.networks.spec import NetworkSpec

SPEC = NetworkSpec(
    __name__,
    model="HarmoDehazeDiffusion",
    recipe="HarmoRecipe",
    stages="depth_stages",
    export="store_noise",
)
