"""HarmoDehazeDiffusion: a depth-guided diffusion model. Equation numbers are the paper's."""
