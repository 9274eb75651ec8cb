"""The tutorial's notebook is its page, and prints and draws what the page shows."""

import json
import runpy
from types import SimpleNamespace

from manual import ROOT

maker = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "make_tutorial.py")))
PAGE = maker.PAGE.read_text(encoding="utf-8")
NOTEBOOK = json.loads(maker.NOTEBOOK.read_text(encoding="utf-8"))


def test_the_notebook_is_made_from_the_page():
    assert maker.notebook_of(PAGE) == NOTEBOOK, "run python docs/make_tutorial.py"


def test_the_notebook_runs_and_gives_the_results_on_the_page():
    cells, names = [cell for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"], {}
    assert len(cells) == PAGE.count("```python")
    for cell, example in zip(cells, maker.EXAMPLE.finditer(PAGE), strict=True):
        printed, figure = maker.run_cell("".join(cell["source"]), names)
        assert printed == (example["printed"] or "")
        assert (figure is not None) == bool(example["picture"])
