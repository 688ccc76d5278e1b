"""The script that MLflow runs to load a registered model. It travels with a copy of the package."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import mlflow
import numpy as np
from mlflow.exceptions import INVALID_PARAMETER_VALUE, MlflowException

import raydehaze
from raydehaze.errors import UserError
from raydehaze.inference.requests import answer

_REQUESTS_IN_MEMORY = 3


class BadRequestError(MlflowException, ValueError):
    """MLflow's server hides the cause of any other error, and puts the whole request before it."""

    def serialize_as_json(self) -> str:
        return json.dumps({"error_code": self.error_code, "message": str(self)})


class DehazingModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        # Whoever loads a model through MLflow already runs its code.
        self.dehaze = raydehaze.load(context.artifacts["bundle"], trust_code=True)
        # The network uses every core. Meanwhile other requests can be decoded and encoded.
        self.network, self.room = ThreadPoolExecutor(1), threading.Semaphore(_REQUESTS_IN_MEMORY)

    # MLflow turns most hints on `model_input` into a schema, and none fits images of any size.
    def predict(
        self,
        context: Any,
        model_input: np.ndarray,
        params: dict[str, Any] | None = None,
    ) -> Any:
        options = params or {}
        steps, seed = options.get("steps") or None, options.get("seed", 0)
        dehazer = self.dehaze.in_realtime() if options.get("realtime") else self.dehaze
        try:
            dehazer = dehazer.with_strength(options.get("strength", 1))

            def dehaze(image: Any) -> Any:
                return self.network.submit(dehazer, image, steps=steps, seed=seed).result()

            with self.room:
                return answer(model_input, dehaze, options.get("format", "png"))
        except UserError as error:
            raise BadRequestError(str(error), INVALID_PARAMETER_VALUE) from None


mlflow.models.set_model(DehazingModel())
