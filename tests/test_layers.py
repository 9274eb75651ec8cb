"""Imports run one way, as docs/architecture.md says. Those inside functions count too."""

import ast
import graphlib
import re
from importlib.util import resolve_name

from manual import ROOT


def library(*names):
    return [f"gridcrf.{name}" for name in names]


def apps(*names):
    return [f"gridcrf_apps.{name}" for name in names]


# A part may import from itself and from earlier rows, but not from the others in its row.
LAYERS = [
    library("_regions", "_atomic", "_extras", "_process"),
    library("_checks"),
    library("_optimise"),
    library("_engine"),
    library("_models"),
    library("solvers"),
    library("_image"),
    library("_display"),
    library("_labels"),
    library("_saved"),
    library("chain", "torch", "_pretrained"),
    library("_denoise", "_matte", "_refine"),
    library("_learn"),
    library("_segment"),
    library("_rehearsals"),
    library("dask", "_warmup", "support"),
    library("io"),
    ["gridcrf"],
    apps("_samples", "_solvers", "_outputs", "_terminal", "_backdrops"),
    apps("_measure", "_cutouts"),
    apps("_plots"),
    apps("_compare"),
    apps("_gui"),
    apps("cli"),
    ["gridcrf_apps", "gridcrf_apps.__main__"],
]
ROW = {part: row for row, parts in enumerate(LAYERS) for part in parts}


def sources():
    """Each module's path. A lazy package's imports are in its stub."""
    found = {}
    for top in (ROOT / "gridcrf", ROOT / "apps" / "gridcrf_apps"):
        for path in [*top.rglob("*.py"), *top.rglob("*.pyi")]:
            name = ".".join(path.relative_to(top.parent).with_suffix("").parts)
            found[name.removesuffix(".__init__")] = path
    return found


SOURCES = sources()


def imports(module):
    """The modules of this project that `module` imports."""
    path, names = SOURCES[module], set()
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            children = [f"{base}.{alias.name}" for alias in node.names]
            names.update(child if child in SOURCES else base for child in children)
    return names & SOURCES.keys()


IMPORTS = {module: imports(module) for module in SOURCES}


def part_of(module):
    return ".".join(module.split(".")[:2])


def test_every_part_has_a_layer():
    assert set(map(part_of, SOURCES)) == set(ROW)


def test_a_part_imports_only_from_earlier_layers():
    upward = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in others
        if part_of(other) != part_of(module) and ROW[part_of(other)] >= ROW[part_of(module)]
    ]
    assert not upward


def test_no_modules_import_each_other():
    assert len([*graphlib.TopologicalSorter(IMPORTS).static_order()]) == len(SOURCES)


def test_the_apps_use_no_private_name_of_the_library():
    private = [
        f"{module}: {name}"
        for module, path in SOURCES.items()
        if module.startswith("gridcrf_apps")
        for name in re.findall(r"\bgridcrf(?:\.\w+)*\._[a-z]\w*", path.read_text(encoding="utf-8"))
    ]
    assert not private


def test_files_are_read_and_written_without_a_terminal():
    for module, path in SOURCES.items():
        if part_of(module) == "gridcrf.io":
            source = path.read_text(encoding="utf-8")
            assert not re.findall(r"(?:import|from) (?:click|rich)\b|\b(?:print|input)\(", source)
