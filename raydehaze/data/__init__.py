"""Pairing, shards, the sample plan and crops. Nothing here imports torch."""
