"""The script that MLflow runs to load a registered model. It travels with a copy of the package."""

import functools
import threading
from typing import Any

import mlflow
import numpy as np

import raydehaze
from raydehaze.inference.requests import answer


class DehazingModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        self.dehaze = raydehaze.load(context.artifacts["bundle"])
        self.one_at_a_time = threading.Lock()  # Bounds memory, and one request uses every core.

    # MLflow turns most hints on `model_input` into a schema, and none fits images of any size.
    # Its server answers any exception with status 400.
    def predict(
        self,
        context: Any,
        model_input: np.ndarray,
        params: dict[str, Any] | None = None,
    ) -> Any:
        options = params or {}
        steps, seed = options.get("steps") or None, options.get("seed", 0)
        dehazer = self.dehaze.in_realtime() if options.get("realtime") else self.dehaze
        with self.one_at_a_time:
            return answer(model_input, functools.partial(dehazer, steps=steps, seed=seed))


mlflow.models.set_model(DehazingModel())
