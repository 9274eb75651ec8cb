"""The pages of the manual, and the Python examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Each ```python block, moved down so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


def run_examples(page):
    """Run a page's examples in order, and return the names that they define."""
    names = {"__name__": "__main__"}
    for source in examples(page):
        exec(compile(source, str(page), "exec"), names)
    return names
