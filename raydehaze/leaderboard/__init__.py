"""What `evaluate` compares, on which images, and its rows."""
