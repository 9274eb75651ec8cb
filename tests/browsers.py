"""A Jupyter server on loopback, and a notebook that is open in a real browser."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import nbformat.v4
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.support.ui import WebDriverWait

PATIENCE_SECONDS = 240  # The first stroke may have to compile.
HOMES = [
    "IPYTHONDIR",
    "JUPYTER_CONFIG_DIR",
    "JUPYTER_DATA_DIR",
    "JUPYTER_RUNTIME_DIR",
    "JUPYTERLAB_SETTINGS_DIR",
    "JUPYTERLAB_WORKSPACES_DIR",
]
NO_NEWS = '{"fetchNews": "false", "checkForUpdates": false}'
SERVER_FLAGS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
]
CHROMIUM_FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def jupyter_server(folder):
    """JupyterLab and Notebook 7, with settings of their own. Yields an address and a token."""
    token = secrets.token_hex()
    settings = {name: str(folder / name) for name in HOMES} | {"JUPYTER_TOKEN": token}
    notices = folder / "JUPYTERLAB_SETTINGS_DIR" / "@jupyterlab" / "apputils-extension"
    notices.mkdir(parents=True)
    (notices / "notification.jupyterlab-settings").write_text(NO_NEWS)
    command = [sys.executable, "-m", "jupyterlab", *SERVER_FLAGS]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | settings, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            found = (re.search(r"(http://127\.0\.0\.1:\d+/)lab", line) for line in process.stderr)
            address = next(filter(None, found))[1]
            threading.Thread(target=process.stderr.read, daemon=True).start()  # Or it would fill.
            yield address, token
        finally:
            process.terminate()


def _program(*names):
    """Given to Selenium by its path, so that Selenium downloads none."""
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"{names[0]} is not on the PATH")


def start_browser(name, downloads):
    if name == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location = _program("chromium")
        options.arguments.extend(CHROMIUM_FLAGS)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        driver = webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))
    else:
        options = webdriver.FirefoxOptions()
        options.binary_location = _program("firefox", "firefox-esr")
        options.add_argument("--headless")
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
        driver = webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver")))
    driver.set_window_size(1300, 1400)
    driver.set_script_timeout(PATIENCE_SECONDS)
    return driver


class Notebook:
    """Places are the image's (row, column), where they are while the picture is not zoomed."""

    def __init__(self, driver, url, path, cells, shape):
        self.driver, self.url, self.path, self.shape = driver, url, path, shape
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, path)
        self.load()

    def load(self):
        self.driver.get(self.url)
        ready = "return window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus"
        self.until(lambda: self.driver.execute_script(ready) == "idle")

    def until(self, condition):
        return WebDriverWait(self.driver, PATIENCE_SECONDS, 0.3).until(lambda _: condition())

    def script(self, body, *arguments):
        """`panel` is the open notebook."""
        return self.driver.execute_script(
            f"const panel = jupyterapp.shell.currentWidget; return (async () => {{ {body} }})()",
            *arguments,
        )

    def run(self, cell):
        select = f"panel.content.activeCellIndex = {cell};"
        self.script(select + "await jupyterapp.commands.execute('notebook:run-cell')")

    def evaluate(self, expression):
        """What Python makes of it, once the widget is at rest."""
        self.settle()
        answer = self.path.with_suffix(".json")
        answer.unlink(missing_ok=True)
        code = f"import json; _text = json.dumps({expression}, default=lambda a: a.tolist())\n"
        code += f"__import__('pathlib').Path({str(answer)!r}).write_text(_text)"
        kernel = "panel.sessionContext.session.kernel"
        self.script(f"await {kernel}.requestExecute({{code: arguments[0]}}).done", code)
        return json.loads(answer.read_text())

    def find(self, selector):
        """In the first widget."""
        return self.until(lambda: self.find_all(f".gridcrf-painter {selector}"))[0]

    def find_all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def settle(self):
        self.until(lambda: self.find_all(".gridcrf-painter[aria-busy=false]"))
        self.until(lambda: not self.find_all(".gridcrf-painter[aria-busy=true]"))

    def status(self):
        return self.find("[role=status]").text

    def click(self, name):
        script = """return [...document.querySelectorAll(".gridcrf-painter button")]
            .find((button) => [button.textContent, button.ariaLabel].includes(arguments[0]))"""
        self.driver.execute_script(script, name).click()

    def set(self, part, value):
        script = """arguments[0].value = arguments[1];
            for (const type of ["input", "change"]) arguments[0].dispatchEvent(new Event(type))"""
        self.driver.execute_script(script, self.find(f"[data-part={part}]"), value)

    def _on_canvas(self, place, size):
        zoom = min(np.divide(size, self.shape))
        return np.divide(size, 2) + (np.add(place, 0.5) - np.divide(self.shape, 2)) * zoom

    def on_screen(self, place):
        """As (x, y)."""
        script = "return arguments[0].getBoundingClientRect().toJSON()"
        box = self.driver.execute_script(script, self.find("canvas"))
        y, x = self._on_canvas(place, (box["height"], box["width"]))
        return round(box["x"] + x), round(box["y"] + y)

    def drag(self, places, device="mouse", button=0):
        pointer = PointerInput(device, device)
        builder = ActionBuilder(self.driver, mouse=pointer)
        for step, (x, y) in enumerate(map(self.on_screen, places)):
            pointer.create_pointer_move(0, x, y, "viewport")
            if not step:
                pointer.create_pointer_down(button=button)
        pointer.create_pointer_up(button)
        builder.perform()

    def emit(self, kind, place, **details):
        """A pointer event that no driver can make, such as that of a pen's eraser."""
        x, y = self.on_screen(place)
        script = """const [canvas, kind, details] = arguments;
            canvas.setPointerCapture = () => {};  // It refuses a pointer that does not exist.
            canvas.dispatchEvent(new PointerEvent(kind, details));
            delete canvas.setPointerCapture"""
        details |= {"clientX": x, "clientY": y}
        self.driver.execute_script(script, self.find("canvas"), f"pointer{kind}", details)

    def press(self, modifier, key):
        chain = webdriver.ActionChains(self.driver)
        chain.key_down(modifier).send_keys(key).key_up(modifier).perform()

    def colour_at(self, place, widget=0):
        self.settle()
        canvas = self.find_all(".gridcrf-painter canvas")[widget]
        y, x = self._on_canvas(place, [canvas.get_property(side) for side in ("height", "width")])
        script = """const [canvas, x, y] = arguments;
            return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data]"""
        return self.driver.execute_script(script, canvas, int(x), int(y))[:3]
