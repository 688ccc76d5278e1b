"""A pipeline: reading its file, and running its stages."""
