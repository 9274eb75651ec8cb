"""The manual says what is so: examples run, links lead somewhere, and the API page is complete."""

import re
import shutil
from importlib import import_module

import pytest

from gridcrf_apps.cli import COMMANDS, main
from manual import PAGES, ROOT, commands, examples, run_examples

PUBLIC_MODULES = [
    "gridcrf",
    "gridcrf.solvers",
    "gridcrf.chain",
    "gridcrf.dask",
    "gridcrf.io",
    "gridcrf.support",
    "gridcrf_apps",
]
# torch.md needs its extra, so test_torch_modules.py runs it.
RUNNABLE = [page for page in PAGES if examples(page) and page.name != "torch.md"]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(run_examples(page)) > 2


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_commands_run_on_the_samples_and_the_others_have_real_flags(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "sample_images", "sample_images")
    for name, *arguments in commands(page):
        if any(word.startswith("sample_images/") for word in arguments):
            assert main([name, *arguments]) == 0
        else:
            [command] = (each for each in COMMANDS if each.name == name)
            command.make_context(name, arguments)  # Raises for a flag that it does not have.


def test_the_two_scripts_for_pydensecrf_give_the_same_result():
    pytest.importorskip("pydensecrf")
    page = ROOT / "docs" / "pydensecrf.md"
    ours = run_examples(page)
    theirs = {name: ours[name] for name in ("np", "image", "softmax")}
    exec(*examples(page, "py"), theirs)
    assert (ours["labels"] == theirs["labels"]).mean() > 0.9999
    assert abs(ours["probabilities"] - theirs["probabilities"]).mean() < 1e-4
    assert (ours["labels"] != ours["softmax"].argmax(axis=0)).mean() > 0.02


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
    names = set(import_module(module).__all__) - {"chain", "io", "solvers"}
    assert names <= set(re.findall(r"`(\w+)", section))
