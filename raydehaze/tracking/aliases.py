"""Moves an alias, and keeps the history of its moves in the registered model's tags."""

import json
from datetime import UTC, datetime
from typing import Any

from mlflow.exceptions import MlflowException

from raydehaze.errors import UserError
from raydehaze.tracking.registry import split_version
from raydehaze.tracking.store import open_client


class Alias:
    def __init__(self, name: str, alias: str) -> None:
        self.client, self.name, self.alias = open_client(create=False), name, alias
        self._prefix = f"promotion.{alias}."

    def holder(self) -> str | None:
        version = self.client.get_registered_model(self.name).aliases.get(self.alias)
        return f"models:/{self.name}/{version}" if version else None

    def history(self) -> list[dict[str, Any]]:
        """Oldest first."""
        tags = self.client.get_registered_model(self.name).tags
        return [json.loads(tags[key]) for key in sorted(tags) if key.startswith(self._prefix)]

    def predecessor(self) -> str | None:
        """The version that the holder replaced, when it was last promoted."""
        holder = self.holder()
        promotions = (move for move in reversed(self.history()) if move["action"] == "promoted")
        return next((move["from"] for move in promotions if move["to"] == holder), None)

    def move(self, holder: str | None, model: str, action: str, reason: str) -> None:
        if self.holder() != holder:
            raise UserError(f"The alias '{self.alias}' was moved meanwhile. Run this again.")
        try:
            self.client.set_registered_model_alias(self.name, self.alias, split_version(model)[1])
        except MlflowException as error:
            raise UserError(f"--alias {self.alias}: {error.message}") from None
        self.record(holder, model, action, reason)

    def record(self, holder: str | None, model: str, action: str, reason: str) -> None:
        move = {"action": action, "from": holder, "to": model, "reason": reason[:3000]}
        key = f"{self._prefix}{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        self.client.set_registered_model_tag(self.name, key, json.dumps(move))
