"""Colour, image files, resampling and the scattering model."""
