"""The script that MLflow runs to load a registered model. It travels with a copy of the package."""

from typing import Any

import mlflow

import raydehaze


class DehazingModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        self.dehaze = raydehaze.load(context.artifacts["bundle"])

    # MLflow would turn a hint on `model_input` into a schema, and none fits images of any size.
    _skip_type_hint_validation = True

    def predict(self, context: Any, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        options = params or {}
        steps, seed = options.get("steps") or None, options.get("seed", 0)
        return self.dehaze(model_input, steps=steps, seed=seed)


mlflow.models.set_model(DehazingModel())
