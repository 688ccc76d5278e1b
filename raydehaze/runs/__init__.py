"""What the verbs share: a run's data, identity, folder and stages, and finding a MODEL."""
