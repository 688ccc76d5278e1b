"""What `train` and `tune` share: a run's data, name, record, stages and result."""
