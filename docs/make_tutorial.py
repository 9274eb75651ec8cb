"""Run tutorial.md, and write its printed results, its pictures and its notebook.

The page is the only copy to edit. Afterwards, run ``python docs/make_tutorial.py``.
"""

import ast
import contextlib
import io
import json
import re
from pathlib import Path

DOCS = Path(__file__).parent
PAGE, NOTEBOOK = DOCS / "tutorial.md", DOCS.parent / "examples" / "tutorial.ipynb"
# A block of code, and then perhaps what it prints, and perhaps the picture that it draws.
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)\n```\n"
    r"(?:\n```text\n(?P<printed>.*?)```\n)?"
    r"(?P<picture>\n!\[[^\n]*\]\((?P<path>[^)]*)\)\n)?",
    re.MULTILINE | re.DOTALL,
)


def notebook_of(page):
    """The page's prose and code as cells. The results are left for the reader to run."""
    cells = []

    def add(kind, text, **fields):
        source = text.strip().splitlines(keepends=True)
        name = f"tutorial-{len(cells)}"
        cells.append({"cell_type": kind, "id": name, "metadata": {}, **fields, "source": source})

    def add_prose(text):
        if text.strip():
            add("markdown", re.sub(r"\]\((?=[\w-]+\.md)", "](../docs/", text))

    end = 0
    for example in EXAMPLE.finditer(page):
        add_prose(page[end : example.start()])
        add("code", example["code"], execution_count=None, outputs=[])
        end = example.end()
    add_prose(page[end:])
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def run_cell(code, names):
    """Run code as a notebook does. Return what it prints, and the figure that it shows, if any."""
    import matplotlib.pyplot as plt

    plt.close("all")  # A figure that is open already is not this cell's.
    statements, value = ast.parse(code).body, None
    last = statements.pop() if isinstance(statements[-1], ast.Expr) else None
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(ast.Module(statements, []), "cell", "exec"), names)
        if last:
            value = eval(compile(ast.Expression(last.value), "cell", "eval"), names)
    figure = plt.gcf() if plt.get_fignums() else value
    plt.close("all")
    return printed.getvalue(), figure


def main():
    from PIL import Image

    names = {}

    def rerun(example):
        printed, figure = run_cell(example["code"], names)
        if example["path"]:
            figure.savefig(stream := io.BytesIO(), format="png", dpi=100)
            Image.open(stream).convert("RGB").quantize().save(DOCS / example["path"], optimize=True)
        printed = printed and f"\n```text\n{printed}```\n"
        return f"```python\n{example['code']}\n```\n{printed}{example['picture'] or ''}"

    page = EXAMPLE.sub(rerun, PAGE.read_text(encoding="utf-8"))
    PAGE.write_text(page, encoding="utf-8")
    NOTEBOOK.write_text(json.dumps(notebook_of(page), indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
