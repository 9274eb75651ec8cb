"""All that decides a mask, besides the image and the annotation."""

import os
from typing import Any, Literal, NamedTuple

from gridcrf.solvers import Solver

FileName = str | os.PathLike[str]
SolverChoice = str | Solver[Any] | None
Scope = Literal["object", "everywhere"]
Mode = Literal["object", "everywhere", "assisted"]

DEFAULT_NETWORK = "sam2"


class Settings(NamedTuple):
    """The keywords of `gridcrf.segment`, with its defaults."""

    solver: SolverChoice = None
    strength: float = 1.0
    seed: int = 0
    assist: FileName | None = None
    scope: Scope = "object"

    @property
    def mode(self) -> Mode:
        """`assist` and `scope` as the one choice that the front ends offer."""
        return "assisted" if self.assist else self.scope

    def in_mode(self, mode: Mode, network: FileName = DEFAULT_NETWORK) -> "Settings":
        if mode == "assisted":
            return self._replace(assist=network, scope="object")
        return self._replace(assist=None, scope=mode)

    def overridden(self, **given: Any) -> "Settings":
        """Replace the settings whose given value is not None. A given mode replaces the old one."""
        given = {name: value for name, value in given.items() if value is not None}
        if "assist" in given or "scope" in given:
            given = {"assist": None, "scope": "object"} | given
        return self._replace(**given)
