"""The counts, rows and outlines that a command gathers from all its pictures."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gridcrf import io
    from gridcrf_apps._measure.objects import Objects
    from gridcrf_apps._measure.outlines import Outline

Row = dict[str, Any]

_MOST_CLASS_COLUMNS = 64  # With more, the classes are the numbers of objects.


@dataclass
class Totals:
    """`counts` has, for each frame, the columns that name it and its objects by class."""

    counts: list[tuple[Row, Counter[int]]] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    outlines: list["Outline"] = field(default_factory=list)
    _names: dict[Path, str] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return sum(classes.total() for _, classes in self.counts)

    def name_files(self, sources: Sequence[Path]) -> None:
        """Name each by its path from the deepest folder that holds them all."""
        paths = [source.parent.resolve() / source.name for source in sources]
        levels = zip(*(path.parent.parts for path in paths), strict=False)
        shared = len([*itertools.takewhile(lambda names: len(set(names)) == 1, levels)])
        names = (Path(*path.parts[shared:]).as_posix() for path in paths)
        self._names = dict(zip(sources, names, strict=True))

    def add(
        self, source: Path, image: "io.Image", frames: Sequence["Objects"], keep_rows: bool
    ) -> list[list[Row]]:
        """Count the objects of each frame of a file, and return their rows."""
        by_frame = []
        for number, objects in enumerate(frames, start=1):
            place: Row = {"file": self._names[source]}
            if image.series_shape:
                place["frame"] = number
            self.counts.append((place, Counter(row["class"] for row in objects.rows)))
            by_frame.append([place | row for row in objects.rows])
            self.rows += by_frame[-1] if keep_rows else []
        return by_frame

    @staticmethod
    def traced(
        image: "io.Image", frames: Sequence["Objects"], rows: Sequence[Sequence[Row]]
    ) -> list["Outline"]:
        from gridcrf_apps._measure.outlines import trace

        pairs = zip(frames, rows, strict=True)
        return [line for each, own in pairs for line in trace(each.numbers, own, image.transform)]

    def write(self, kind: str, path: Path, overwrite: bool) -> None:
        """Write the "counts", the "objects" or the "outlines"."""
        from gridcrf_apps._measure.objects import write_table
        from gridcrf_apps._measure.outlines import write_outlines

        if kind == "outlines":
            write_outlines(path, self.outlines, overwrite)
        else:
            rows = self.rows if kind == "objects" else self._count_rows()
            write_table(path, rows, overwrite=overwrite)

    def _count_rows(self) -> list[Row]:
        kinds = sorted({kind for _, classes in self.counts for kind in classes})
        kinds = kinds if 1 < len(kinds) <= _MOST_CLASS_COLUMNS else []
        return [
            place | {"count": classes.total()} | {f"class_{kind}": classes[kind] for kind in kinds}
            for place, classes in self.counts
        ]
