"""Noise schedules, prediction targets and DDIM, as plain functions in diffusers' vocabulary."""
