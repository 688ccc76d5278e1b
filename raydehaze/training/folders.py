"""The folders of one training, for code that must not wait for torch."""

LATEST, BEST, RESULT = "checkpoints", "best", "model"
