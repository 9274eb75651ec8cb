"""Draw the pictures of docs/comparing.md. The first shows times, so use an idle machine."""

from pathlib import Path

from gridcrf_apps.cli import main

HERE = Path(__file__).resolve().parent

for flags, name in (["-o"], "compare"), (["--task", "ising", "--marginals"], "compare-marginals"):
    assert main(["compare", "--overwrite", *flags, str(HERE / f"{name}.png")]) == 0
