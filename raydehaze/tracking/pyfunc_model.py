"""The script that MLflow runs to load a registered model. It travels with a copy of the package."""

from typing import Any

import mlflow
import numpy as np

import raydehaze


class DehazingModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        self.dehaze = raydehaze.load(context.artifacts["bundle"])

    # MLflow turns most hints on `model_input` into a schema, and none fits images of any size.
    def predict(
        self,
        context: Any,
        model_input: np.ndarray,
        params: dict[str, Any] | None = None,
    ) -> Any:
        options = params or {}
        steps, seed = options.get("steps") or None, options.get("seed", 0)
        return self.dehaze(model_input, steps=steps, seed=seed)


mlflow.models.set_model(DehazingModel())
