"""What the user says about a file's axes. It needs no NumPy, so that ``--help`` stays quick."""

from typing import NamedTuple


class Reading(NamedTuple):
    """By default the file decides."""

    volume: bool | None = None  # False is page by page.
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    unit: str | None = None

    @property
    def wants_volume(self) -> bool:
        return len(self.spacing or ()) == 3 if self.volume is None else self.volume


AS_STORED = Reading()
