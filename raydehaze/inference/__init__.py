"""Running a trained model, and the bundle that stores it."""
