"""Take the screenshot of docs/notebooks.md, in JupyterLab and Chromium."""

import shutil
import tempfile
from pathlib import Path

from browsers import Notebook, jupyter_server, start_browser
from gridcrf_apps import sample_path

CELL = """from gridcrf_apps import Painter

painter = Painter("coffee.png", "coffee_strokes.png")
painter.widget(["cup", "table"])"""

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for sample in "coffee.png", "coffee_strokes.png":
        shutil.copy(sample_path(sample), folder)
    with jupyter_server(folder) as (address, token), start_browser("chromium", folder) as driver:
        url = f"{address}lab/tree/paint.ipynb?token={token}"
        notebook = Notebook(driver, url, folder / "paint.ipynb", [CELL], (400, 600))
        notebook.run(0)
        notebook.settle()
        [cell] = notebook.find_all(".jp-CodeCell")
        Path(__file__).with_name("notebook.png").write_bytes(cell.screenshot_as_png)
