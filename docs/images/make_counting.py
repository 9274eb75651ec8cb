"""Run the two commands of counting.md on a folder of nuclei, score them, and draw counting.png.

PYTHONPATH=benchmarks python docs/images/make_counting.py DATA
"""

import contextlib
import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from counting_cases import f1, nuclei, strokes_on
from gridcrf.support import class_colours
from gridcrf_apps.cli import main

DOCS = Path(__file__).resolve().parents[1]
ONE_EXPERIMENT = "555", "591", "636", "525", "561", "570", "585", "630", "654", "657"

by_name = {case.name: case for case in nuclei(Path(sys.argv[1]), "report")}
wells = {f"A{at:02}": by_name[name] for at, name in enumerate(ONE_EXPERIMENT, start=1)}
strokes = strokes_on(wells["A01"])
commands = re.findall(r"```sh\n(.*?)\n```", (DOCS / "counting.md").read_text("utf-8"), re.DOTALL)[0]

figure = Figure((10.5, 3.8), layout="constrained")
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    Path("wells").mkdir()
    Image.fromarray(strokes).save("strokes.png")
    for name, case in wells.items():
        Image.fromarray(case.image).save(f"wells/{name}.png")
    for command in commands.replace("\\\n", "").splitlines():
        assert main(command.split()[1:]) == 0
    masks = {name: np.array(Image.open(f"masks/{name}.png")) for name in wells}
    print(f"F1 {np.mean([f1(masks[name], case.numbers) for name, case in wells.items()]):.3f}")
    print(f"{sum(case.numbers.max() for case in wells.values())} true nuclei")

    for axes, (name, case) in zip(figure.subplots(1, 3), wells.items(), strict=False):
        axes.imshow(case.image, "gray", extent=(0, case.image.shape[1], len(case.image), 0))
        axes.set(xticks=[], yticks=[], title=f"{name}: {masks[name].max()} of {case.numbers.max()}")
        for feature in json.loads(Path(f"outlines/{name}.geojson").read_text())["features"]:
            shape = feature["geometry"]
            is_one = shape["type"] == "Polygon"
            for polygon in [shape["coordinates"]] if is_one else shape["coordinates"]:
                axes.plot(*np.transpose(polygon[0]), color="yellow", linewidth=0.6)
figure.axes[0].imshow(np.dstack([class_colours(strokes), 255 * (strokes > 0)]))
figure.savefig(DOCS / "images" / "counting.png", dpi=100)
