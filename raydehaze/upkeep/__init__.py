"""What a storage holds, and what of it can go."""
