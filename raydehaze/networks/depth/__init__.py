"""The depth estimator that conditions a network, and its teachers."""
