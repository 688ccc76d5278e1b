"""Image quality metrics and model cost."""
