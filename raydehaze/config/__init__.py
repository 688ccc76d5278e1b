"""YAML and overrides into frozen dataclasses."""
