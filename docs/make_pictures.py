"""Draw the pictures of the README and the manual again, from the code as it is.

    python docs/make_pictures.py DATA                  all of them
    python docs/make_pictures.py DATA window napari    those of make_window.py and make_napari.py

DATA is the benchmarks' data folder, which only the picture of counting.md uses. The screenshots
need what the slow tests need: see tests/test_napari_window.py and tests/test_notebook_browser.py.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

DOCS = Path(__file__).resolve().parent
SCRIPTS = {
    script.stem.removeprefix("make_"): script
    for script in [*sorted(DOCS.glob("images/make_*.py")), DOCS / "make_tutorial.py"]
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join(SCRIPTS))
    options = parser.parse_args()
    if unknown := set(options.names) - set(SCRIPTS):
        parser.error(f"there is no script for {', '.join(sorted(unknown))}")

    folders = [DOCS.parent / "benchmarks", DOCS.parent / "tests", os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, folders)))}
    failures = 0
    for name in options.names or SCRIPTS:
        began, command = time.perf_counter(), [sys.executable, SCRIPTS[name], options.data]
        failed = subprocess.run(command, env=environment).returncode != 0
        seconds = time.perf_counter() - began
        print(f"{name}: {'FAILED' if failed else 'drawn'} after {seconds:.0f} s", flush=True)
        failures += failed
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
