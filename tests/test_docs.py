"""The manual says what is so: examples run, links lead somewhere, and the API page is complete."""

import ast
import re
from importlib import import_module

import pytest

from manual import PAGES, ROOT, examples, run_examples

PUBLIC_MODULES = [
    "gridcrf",
    "gridcrf.solvers",
    "gridcrf.chain",
    "gridcrf.dask",
    "gridcrf.support",
    "gridcrf_apps",
]
# A module may import from its own layer and from earlier ones.
LAYERS = [
    [
        "gridcrf._checks",
        "gridcrf._atomic",
        "gridcrf._regions",
        "gridcrf._engine.cache",
        "gridcrf._engine.jit",
        "gridcrf._engine.threads",
    ],
    [
        "gridcrf._models.grid",
        "gridcrf._models.pairwise",
        "gridcrf._engine.stencil",
        "gridcrf._models.costs",
    ],
    ["gridcrf._image.blur", "gridcrf._image.components", "gridcrf._image.contrast"],
    ["gridcrf._engine"],
    ["gridcrf._models.dense"],
    ["gridcrf.solvers"],
    ["gridcrf.solvers._solve"],
    ["gridcrf"],
    ["gridcrf.dask"],
    ["gridcrf_apps"],
]


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(run_examples(page)) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_the_api_page_lists_every_public_name(module):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    section = page.split(f"## `{module}`\n")[1].split("\n## ")[0]
    names = set(import_module(module).__all__) - {"chain", "solvers"}
    assert names <= set(re.findall(r"`(\w+)", section))


def layer_of(module):
    numbered = ((name, layer) for layer, names in enumerate(LAYERS) for name in names)
    homes = [(len(name), layer) for name, layer in numbered if f"{module}.".startswith(f"{name}.")]
    return max(homes, default=(0, -1))[1]


def test_imports_run_one_way():
    for path in ROOT.glob("gridcrf/**/*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert layer_of(node.module) <= layer_of(module), f"{module} imports {node.module}"


def test_the_apps_import_nothing_private():
    for path in ROOT.glob("apps/**/*.py"):
        source = path.read_text(encoding="utf-8")
        assert not re.findall(r"\bgridcrf(?:\.\w+)*\._[a-z]\w*", source), path
