"""The pages of the manual, and the Python examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES.append(ROOT / "training" / "README.md")


def examples(page, fence="python"):
    """Each ```python block, moved down so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(rf"^```{fence}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


def commands(page):
    """The arguments of each gridcrf command in the page's ```sh blocks."""
    lines = "".join(examples(page, "sh")).replace("\\\n", " ").splitlines()
    split = (shlex.split(line, comments=True) for line in lines if line.startswith("gridcrf "))
    return [words[1:] for words in split]


def run_examples(page):
    """Run a page's examples in order, and return the names that they define."""
    names = {"__name__": "__main__"}
    for source in examples(page):
        exec(compile(source, str(page), "exec"), names)
    return names
