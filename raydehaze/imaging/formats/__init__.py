"""Reads and writes each kind of image file, with all that it holds."""
