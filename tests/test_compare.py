"""`compare`, its figure and its command."""

import csv
import io
import itertools
import time
from dataclasses import replace
from xml.dom.minidom import parseString

import numba
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image, ImageSequence

import gridcrf
from gridcrf.solvers import Estimate, Gibbs
from gridcrf_apps import compare, sample_path
from gridcrf_apps._compare.request import Request
from gridcrf_apps._compare.tasks import make_task
from gridcrf_apps.cli import main


def potts(shape=(20, 24), count=2, sign=1.0):
    rng = np.random.default_rng(0)
    unary = rng.standard_normal((*shape, count), np.float32)
    return gridcrf.GridCRF(unary, gridcrf.Potts(1.0), np.full((2, *shape), sign, np.float32))


class Fixed:
    """A user's solver, which gives one labelling after another."""

    tol = 0

    def __init__(self, *labellings):
        self.labellings, self.max_iter = labellings, len(labellings)

    def start(self, crf, init, seed):
        return [-1]

    def step(self, state):
        state[0] += 1
        return 1.0

    def result(self, state):
        return Estimate(self.labellings[state[0]])


def maps_in(figure):
    """Each picture in a figure, by its caption's first word."""
    shown = [axes for axes in figure.axes if axes.images]
    return [(axes.get_title().split()[0].strip(":,"), axes.images[0].get_array()) for axes in shown]


def gaussian(shape=(9, 11), channels=()):
    rng = np.random.default_rng(0)
    precision = np.ones(shape)
    precision.flat[[3, 4]] = 0, np.inf
    return gridcrf.GaussianCRF(rng.normal(size=(*shape, *channels)), precision, 3.0)


def test_the_exact_answer_is_exposed_and_the_marginals_are_drawn_beside_it():
    crf = make_task("ising", Request()).crf
    found, exact = compare(crf), gridcrf.solve(crf, "exact")
    assert found.exact.log_z == exact.log_z and found.lower_bound == exact.energy
    for figure in found.figure(), found.marginals_figure():
        maps = maps_in(figure)[-4:]
        assert [name for name, _ in maps] == ["exact", "gibbs", "mean-field", "sum-product"]
        for name, shown in maps:
            solution = exact if name == "exact" else found.runs[name].solution
            np.testing.assert_array_equal(shown, solution.marginals[..., 1])
    sureness = {name: abs(shown - 0.5).mean() for name, shown in maps}
    assert sureness["mean-field"] > 1.3 * sureness["exact"]


def test_with_more_labels_every_map_shows_the_label_that_is_truly_likeliest():
    found = compare(potts((6, 7), count=3), "mean-field")
    likeliest = found.exact.marginals.argmax(axis=-1)
    estimated = found.runs["mean-field"].solution.marginals
    assert (estimated.argmax(axis=-1) != likeliest).any()
    shown = dict(maps_in(found.marginals_figure()))["mean-field"]
    np.testing.assert_array_equal(shown, estimated[*np.indices((6, 7)), likeliest])
    with pytest.raises(ValueError, match="none of the solvers gives marginals"):
        compare(potts((4, 5)), "icm").marginals_figure()


def test_a_volume_too_large_to_solve_exactly_shows_its_middle_plane():
    unary = np.random.default_rng(0).standard_normal((5, 6, 7, 2), np.float32)
    crf = gridcrf.GridCRF(unary, gridcrf.Potts(0.5))
    best = gridcrf.solve(crf, "graph-cut")
    found = compare(crf, ["graph-cut", "mean-field"], truth=best.labels)
    assert found.exact is None and found.lower_bound == best.energy
    assert found.runs["graph-cut"].trace["pixel_error"][-1] == 0
    np.testing.assert_array_equal(dict(maps_in(found.figure()))["truth"], 255 * best.labels[2])
    assert [name for name, _ in maps_in(found.marginals_figure())] == ["mean-field"]


def test_a_gaussian_fields_means_and_variances():
    crf = gaussian()
    found, exact = compare(crf, truth=np.array(crf.mean)), gridcrf.solve(crf, "exact")
    ends = {name: {k: v[-1] for k, v in run.trace.items()} for name, run in found.runs.items()}
    assert len(ends) == 6 and all("psnr" in end for end in ends.values())
    assert all((end["mean_error"] < 1e-6) == (name != "gibbs") for name, end in ends.items())
    # Mean field's variance is one over a pixel's precision plus its edges' weights.
    edges = 4 - sum(np.isin(at, (0, at.max())) for at in np.indices(crf.shape))
    is_free = exact.variance > 0
    too_small = 1 - (1 / (crf.precision + 3 * edges))[is_free] / exact.variance[is_free]
    assert ends["mean-field"]["variance_error"] == pytest.approx(too_small.mean())
    assert ends["sum-product"]["variance_error"] < ends["mean-field"]["variance_error"]
    means, variances = (
        shown for name, shown in maps_in(found.marginals_figure()) if name == "exact"
    )
    np.testing.assert_array_equal(means, exact.mean)
    np.testing.assert_array_equal(variances, exact.variance)
    with pytest.raises(ValueError, match="levels is for a GridCRF"):
        compare(crf, levels=[0, 1])


@pytest.mark.parametrize(
    ("shape", "channels"), [((1, 9), ()), ((3, 20), (2,)), ((3, 4, 5), (3,)), ((260, 260), ())]
)
def test_any_gaussian_field_can_be_drawn(shape, channels):
    found = compare(gaussian(shape, channels), ["mean-field", "trws"], max_iter=3)
    assert list(found.skipped) == ["trws"] and (found.exact is None) == (shape == (260, 260))
    assert found.runs["mean-field"].trace["gap"][-1] > 0
    found.figure().draw_without_rendering()


def test_the_command_takes_a_uai_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    crf = potts((3, 4))
    gridcrf.io.write_uai("model.UAI", crf)
    assert main(["compare", "model.UAI", "--solvers", "icm,exact"]) == 0
    assert f"Exact log Z: {gridcrf.solve(crf, 'exact').log_z:.2f}" in capsys.readouterr().out
    flags = "--coupling 0 --solvers mean-field --marginals m.svg"
    assert main(["compare", "model.UAI", *flags.split()]) == 0
    independent = np.log(np.exp(-crf.unary).sum(axis=-1)).sum()
    assert f"Exact log Z: {independent:.2f}" in capsys.readouterr().out
    assert "<svg" in (tmp_path / "m.svg").read_text()
    (tmp_path / "triple.uai").write_text("MARKOV 3 2 2 2 1 3 0 1 2 8 1 1 1 1 1 1 1 1")
    assert main(["compare", "triple.uai"]) == 1
    assert "not a lattice" in capsys.readouterr().err


def test_each_run_is_what_solve_gives_and_the_gap_is_to_the_bound():
    crf = potts()
    found = compare(crf, seed=3)
    assert len(found.runs) == 7
    assert found.lower_bound == pytest.approx(gridcrf.solve(crf, "graph-cut").energy)
    for name, run in found.runs.items():
        alone = gridcrf.solve(crf, name, seed=3, trace=True)
        assert run.trace["energy"].tolist() == [step.energy for step in alone.trace]
        assert run.trace["gap"][-1] == pytest.approx(alone.energy - found.lower_bound, abs=1e-4)
        assert (np.diff(run.trace["seconds"]) > 0).all()
    assert "which is the minimum" in str(found)


def test_there_is_a_bound_even_if_no_chosen_solver_gives_one():
    found = compare(potts(), "icm")
    assert found.lower_bound == pytest.approx(gridcrf.solve(potts()).energy, rel=1e-4)


def test_scores_and_change():
    crf, zeros = potts(), np.zeros((20, 24), int)
    quarter = zeros.copy()
    quarter[:5] = 1
    truth = zeros.copy()
    truth[10:] = -1
    trace = compare(crf, Fixed(quarter, zeros, zeros), truth=truth).runs["Fixed"].trace
    np.testing.assert_equal(trace["pixel_error"], [0.5, 0, 0])
    np.testing.assert_equal(trace["change"], [np.nan, 0.25, 0])

    grey = compare(crf, Fixed(quarter, zeros), truth=zeros.astype(np.uint8), levels=[0, 51])
    np.testing.assert_allclose(grey.runs["Fixed"].trace["psnr"], [20, np.inf])


@pytest.mark.parametrize("with_marginals", [False, True])
def test_a_solver_that_works_in_place_is_seen_to_change(with_marginals):
    labels, marginals = np.zeros((20, 24), int), np.zeros((20, 24, 2))

    class InPlace(Fixed):
        def result(self, state):
            labels[:] = self.labellings[state[0]]
            marginals[:] = np.eye(2)[labels]
            return Estimate(labels, marginals if with_marginals else None)

    rows = np.indices((20, 24))[0]
    solvers = {"first": InPlace(rows < 0, rows < 5, rows < 15), "second": InPlace(rows < 0)}
    run = compare(potts(), solvers).runs["first"]
    np.testing.assert_equal(run.trace["change"], [np.nan, 0.25, 0.5])
    np.testing.assert_array_equal(run.solution.labels, rows < 15)


def test_a_metric_of_ones_own_is_traced_tabled_and_drawn(tmp_path):
    rows, odd_name = np.indices((20, 24))[0], r"=$\nope$"
    metrics = {
        odd_name: lambda solution: solution.labels.sum() - 200,
        "top": lambda solution: None if solution.marginals is None else solution.marginals.max(),
    }
    solver = Fixed(1 * (rows < 5), 1 * (rows < 15))
    found = compare(potts(), [solver, "mean-field"], metrics=metrics)
    assert found.runs["Fixed"].trace[odd_name].tolist() == [-80, 160]
    assert "top" in found.runs["mean-field"].trace and "top" not in found.runs["Fixed"].trace
    assert str(found).splitlines()[1].split()[-2:] == ["160", "-"]
    found.write_csv(tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines()[0].endswith(f",'{odd_name},top")
    figure = found.figure()
    figure.draw_without_rendering()
    (panel,) = (axes for axes in figure.axes if axes.get_ylabel() == odd_name)
    assert panel.lines[0].get_ydata().tolist() == [-80, 160] and panel.get_ylim()[0] < -80


def test_the_bound_is_drawn_rising_to_the_energy():
    found = compare(potts(), ["icm", "trws"])
    (panel,) = (axes for axes in found.figure().axes if "Lower bound" in axes.get_title("left"))
    energy, bound = (line.get_ydata() for line in panel.lines if line.get_gid())
    assert (np.diff(bound) >= 0).all() and bound[0] < bound[-1] == pytest.approx(energy[-1], 1e-3)
    assert panel.get_ylim()[0] < bound[0] < energy[0] < panel.get_ylim()[1]


def test_the_animation_shows_each_iteration_and_a_solver_that_stops_stays(tmp_path):
    black, white = np.zeros((20, 24), int), np.ones((20, 24), int)
    solvers = {"long": Fixed(white, black, white, black), "short": Fixed(white, black)}
    found = compare(potts(), solvers)
    found.write_animation(tmp_path / "a.gif", image=black)
    with Image.open(tmp_path / "a.gif") as gif:
        places = [(gif.width * eighths // 8, gif.height // 2) for eighths in (3, 5)]
        greys = [[*map(f.convert("L").getpixel, places)] for f in ImageSequence.Iterator(gif)]
    assert greys == [[255, 255], [0, 0], [255, 0], [0, 0]]
    with pytest.raises(ValueError, match=r"path must end in \.gif"):
        found.write_animation(tmp_path / "a.mp4")


def test_a_long_run_keeps_few_frames_and_its_last():
    frames = compare(potts(), "icm", max_iter=500, tol=0).runs["icm"]._frames
    assert len(frames) < 45 and {*range(1, 11), 500} <= set(frames)


def test_a_control_code_in_a_name_leaves_the_svg_well_formed():
    name, stream = "x\x1b[31m", io.BytesIO()
    found = compare(potts(), {name: "trws"}, metrics={name: lambda solution: 1})
    found.figure(title=name).savefig(stream, format="svg")
    parseString(stream.getvalue())
    assert "\x1b" not in str(found)


def test_on_a_chain_only_sum_product_has_the_exact_marginals():
    runs = compare(potts((1, 30)), ["sum-product", "mean-field", "icm"]).runs
    for score in "marginal_error", "log_z_error":
        assert runs["sum-product"].trace[score][-1] < 1e-4 < runs["mean-field"].trace[score][-1]
        assert score not in runs["icm"].trace


def test_times_leave_out_compilation_and_scoring(monkeypatch):
    """On a clock that only compilation and scoring move."""
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    kernel = numba.njit(lambda: 0)

    class CompilesLate(Fixed):
        def step(self, state):
            if state[0] == 1 and not kernel.signatures:
                clock[0] += 100 + kernel()
            return super().step(state)

    def slow(solution):
        clock[0] += 100

    solver = CompilesLate(*np.zeros((3, 20, 24), int))
    run = compare(potts(), {"late": solver}, metrics={"slow": slow}).runs["late"]
    assert kernel.signatures
    assert run.trace["seconds"].tolist() == [0, 0, 0]


def test_a_solver_that_cannot_take_the_model_is_skipped_with_the_reason():
    found = compare(potts(sign=-1), ["graph-cut", "icm"])
    assert list(found.runs) == ["icm"]
    assert f"Skipped graph-cut: {found.skipped['graph-cut']}" in str(found)
    with pytest.raises(gridcrf.UnsupportedModelError, match="trws"):
        compare(potts(sign=-1), ["graph-cut"])


def test_solver_objects_get_names_of_their_own():
    found = compare(potts(), ["gibbs", Gibbs(), Gibbs(anneal=5)], max_iter=2)
    assert list(found.runs) == ["gibbs", "gibbs (2)", "gibbs, anneal=5"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"solvers": []}, "solvers must hold"),
        ({"solvers": ["annealing"]}, "annealing"),
        ({"solvers": 3}, "got int"),
        ({"truth": np.zeros((3, 3), int)}, r"truth must have shape \(20, 24\)"),
        ({"truth": np.full((20, 24), 255)}, "also pass levels"),
        ({"truth": np.full((20, 24), -1)}, "must label a pixel"),
        ({"levels": [0, np.nan]}, "levels must be finite"),
        ({"max_iter": 0}, "max_iter"),
        ({"progress": 1}, "progress"),
        ({"metrics": len}, "metrics must be a dict"),
        ({"metrics": {"mine": 1}}, "metrics must map names to functions"),
        ({"metrics": {"energy": len}}, "built-in column"),
        ({"metrics": {"mine": lambda solution: solution.labels}}, "must return one number"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(potts(), **arguments)


def test_names_stay_text_in_the_csv_and_the_figure(tmp_path):
    found = compare(potts(), {"=1+1": "icm", r"_$\nope$": "mean-field"}, max_iter=3, tol=0)
    found.write_csv(tmp_path / "traces.csv")
    with (tmp_path / "traces.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [(row["solver"], row["iteration"]) for row in rows] == [
        (name, step) for name in ("'=1+1", r"_$\nope$") for step in "123"
    ]
    assert float(rows[2]["energy"]) == found.runs["=1+1"].solution.energy
    assert rows[0]["log_z"] == "" != rows[3]["log_z"]
    figure = found.figure(title=r"$\nope$")
    figure.draw_without_rendering()
    assert r"_$\nope$" in [text.get_text() for text in figure.findobj(Text)]


def test_the_figure_has_one_colour_for_each_solver_and_nothing_overlaps():
    found = compare(potts((4, 6)), truth=np.zeros((4, 6), int), max_iter=20)
    figure = found.figure(title="All eight panels")
    FigureCanvasAgg(figure).draw()
    plots = [axes for axes in figure.axes if axes.get_title("left")]
    assert len(plots) == 8 and len(maps_in(figure)) == 2 + 7 + 1
    assert all(axes.get_xlabel() and axes.get_ylabel() for axes in plots)
    colours = {
        (line.get_gid(), line.get_color())
        for axes in plots
        for line in axes.lines
        if line.get_gid()
    }
    assert len(colours) == len({colour for _, colour in colours}) == 7
    boxes = [axes.get_tightbbox() for axes in figure.axes]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_an_outlier_does_not_flatten_the_energy_and_is_named():
    crf = potts()
    awful = Fixed(np.indices(crf.shape).sum(axis=0) % 2)
    found = compare(crf, ["icm", "mean-field", "graph-cut", awful])
    energy = found.figure().axes[0]
    low, high = energy.get_ylim()
    assert low < found.lower_bound < found.runs["icm"].solution.energy < high
    assert high < found.runs["Fixed"].solution.energy
    assert "Fixed ends at" in energy.texts[0].get_text()


@pytest.mark.parametrize(("shape", "count"), [((1, 1), 1), ((9, 1), 2), ((40, 3), 2)])
def test_odd_models_and_infinite_energies_can_be_drawn(shape, count):
    unary = np.zeros((*shape, count), np.float32)
    unary[..., 1:] = np.inf
    crf = gridcrf.GridCRF(unary, gridcrf.Potts(1.0), np.ones((2, *shape), np.float32))
    found = compare(crf, ["icm", Fixed(np.full(shape, count - 1))])
    found.figure().draw_without_rendering()
    assert "Least energy: " in str(found) and "nan" not in str(found)


def test_a_clean_image_gets_noise_and_a_noisy_one_is_taken_as_it_is():
    for name in "camera", "horse":
        clean, noisy = sample_path(f"{name}.png"), sample_path(f"{name}_noisy.png")
        assert make_task(None, Request(image=clean)).truth is not None
        assert make_task(None, Request(image=noisy)).truth is None
        task = make_task(None, Request(image=noisy, reference=clean))
        assert task.truth.shape == task.crf.shape
        assert task.crf.n_labels == (2 if name == "horse" else 32)


def test_a_reference_mask_is_matched_to_the_strokes(tmp_path):
    truth = np.zeros((20, 30), np.uint8)
    truth[:, :15], truth[:, 15] = 255, 128
    strokes = np.zeros_like(truth)
    strokes[5:15, 3], strokes[5:15, 25] = 1, 2
    for name, pixels in {"truth": truth, "strokes": strokes, "flat": 0 * truth}.items():
        np.save(tmp_path / name, pixels)
    given = Request(image=tmp_path / "truth.npy", scribbles=tmp_path / "strokes.npy")
    task = make_task("segmentation", given._replace(reference=tmp_path / "truth.npy"))
    assert task.truth[0, 14:17].tolist() == [0, -1, 1]
    with pytest.raises(ValueError, match="classes 1 and 2 apart"):
        make_task("segmentation", given._replace(reference=tmp_path / "flat.npy"))
    np.save(tmp_path / "strokes", strokes * (strokes == 1))
    task = make_task("segmentation", given._replace(reference=tmp_path / "truth.npy"))
    np.testing.assert_array_equal(task.truth, truth == 255)


def test_a_deep_image_and_its_reference_share_a_scale(tmp_path):
    clean = np.tile(np.uint16([100 * 257, 150 * 257]), (20, 10))
    np.save(tmp_path / "clean", clean)
    np.save(tmp_path / "noisy", np.random.default_rng(0).normal(clean, 4000).astype(np.uint16))
    task = make_task("grey", Request(tmp_path / "noisy.npy", reference=tmp_path / "clean.npy"))
    assert task.truth[0, :2].tolist() == [100, 150]
    assert task.image[:, ::2].mean() == pytest.approx(100, abs=4)


@pytest.mark.parametrize("kind", ["grey", "inpainting", "stereo", "lattice", "chain"])
def test_the_flags_change_the_model(kind):
    def table(**flags):
        crf = make_task(kind, Request(size=24, labels=5, **flags)).crf
        return crf.pairwise if isinstance(crf.pairwise, np.ndarray) else crf.pairwise.table(5)

    np.testing.assert_allclose(table(coupling=-3), -3 * table(), rtol=1e-6)
    assert not table(coupling=0).any()
    for name, power in {"potts": 0, "linear": 1, "quadratic": 2}.items():
        costs = table(pairwise=name)[0, 1:]
        np.testing.assert_allclose(costs / costs[0], np.arange(1, 5) ** power)
    assert table(pairwise="truncated-quadratic")[0, 4] < costs[-1]


@pytest.mark.parametrize(
    "kind", ["binary", "grey", "gaussian", "inpainting", "stereo", "segmentation", "lattice"]
)
@pytest.mark.parametrize("connectivity", [4, 8])
def test_connectivity(kind, connectivity):
    task = make_task(kind, Request(size=24, connectivity=connectivity))
    assert task.crf.connectivity == connectivity
    assert f"{connectivity} neighbours" in task.title


def test_a_lattice_of_more_labels_narrows_to_stay_exact():
    crf = make_task("lattice", Request(labels=4)).crf
    assert crf.shape == (7, 12)
    with pytest.raises(ValueError, match="--labels 200"):
        make_task("lattice", Request(labels=200))


def test_strong_coupling_breaks_loopy_propagation_down():
    def error(coupling):
        crf = make_task("lattice", Request(coupling=coupling)).crf
        return compare(crf, "sum-product").runs["sum-product"].trace["marginal_error"][-1]

    assert error(0.3) < 0.001 and error(3) > 0.1


@pytest.mark.parametrize(("kind", "most_wrong"), [("stereo", 0.08), ("segmentation", 0.01)])
def test_the_samples_minimum_is_near_its_truth(kind, most_wrong):
    task = make_task(kind, Request(size=150))
    wrong = gridcrf.solve(task.crf, "graph-cut").labels != task.truth
    assert wrong[task.truth >= 0].mean() < most_wrong


def test_a_pair_of_ones_own_and_its_disparities_are_shrunk_together(tmp_path):
    scene = np.random.default_rng(0).integers(256, size=(20, 70), dtype=np.uint8)
    disparities = np.full((20, 60), 6, np.float32)
    disparities[:, :6], disparities[:2] = 0, np.inf
    files = {"image": scene[:, :60], "right": scene[:, 6:66], "reference": disparities}
    for name, pixels in files.items():
        np.save(tmp_path / name, pixels)
    given = Request(**{name: tmp_path / f"{name}.npy" for name in files})
    task = make_task("stereo", given._replace(size=30))
    found = gridcrf.solve(task.crf, "graph-cut")
    assert (found.labels == 3).all()
    assert (task.truth[1:, 3:] == 3).all() and (task.truth == -1).sum() == 30 + 9 * 3
    (bad_pixels,) = task.metrics.values()
    assert [bad_pixels(replace(found, labels=found.labels + off)) for off in (1, 2)] == [0, 100]
    with pytest.raises(ValueError, match="needs --labels 7 or more"):
        make_task("stereo", given._replace(labels=6))


def test_inpainting_never_reads_the_missing_pixels(tmp_path):
    image, mask = np.full((20, 30), 170, np.uint8), np.zeros((20, 30), np.uint8)
    np.save(tmp_path / "empty", mask)
    image[5:14, 5:14], mask[5:14, 5:14] = 0, 255
    np.save(tmp_path / "image", image)
    np.save(tmp_path / "mask", mask)
    given = Request(image=tmp_path / "image.npy", mask=tmp_path / "mask.npy", labels=4, size=15)
    task = make_task("inpainting", given)
    assert task.truth is None
    assert (task.levels[gridcrf.solve(task.crf, "graph-cut").labels] == 170).all()
    with pytest.raises(ValueError, match="marks no pixel"):
        make_task("inpainting", given._replace(mask=tmp_path / "empty.npy"))


def test_the_command_takes_the_models_flags_and_writes_an_animation(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = "--task stereo --size 40 --labels 5 --pairwise potts --connectivity 8 --coupling 2"
    outputs = "-o plot.png --animation a.gif --solvers mean-field --max-iter 2"
    assert main(["compare", *model.split(), *outputs.split()]) == 0
    assert (
        "simulated stereo, 5 disparities, potts, 8 neighbours, coupling 2"
        in capsys.readouterr().out
    )
    with Image.open("a.gif") as gif:
        assert gif.n_frames == 2


@pytest.mark.parametrize(
    ("task", "name", "magic", "column"),
    [
        ("binary", "plot.PNG", b"\x89PNG", "pixel error"),
        ("grey", "plot.pdf", b"%PDF", "PSNR"),
        ("segmentation", "plot.png", b"\x89PNG", "pixel error"),
        ("inpainting", "plot.png", b"\x89PNG", "PSNR"),
        ("lattice", "plot.svg", b"<?xml", "error of log Z"),
        ("chain", "plot.png", b"\x89PNG", "error of marginals"),
    ],
)
def test_every_task_from_any_folder(tmp_path, monkeypatch, capsys, task, name, magic, column):
    monkeypatch.chdir(tmp_path)
    flags = [
        "--task",
        task,
        "--solvers",
        "mean-field, graph-cut",
        "--max-iter",
        "2",
        "--csv",
        "t.csv",
    ]
    assert main(["compare", "-o", name, *flags]) == 0
    assert (tmp_path / name).read_bytes().startswith(magic)
    assert "\nmean-field,2," in (tmp_path / "t.csv").read_text()
    printed = capsys.readouterr().out
    assert column in printed
    assert ("Skipped graph-cut" in printed) == (task == "lattice")


@pytest.mark.parametrize("shape", [(1, 1), (2, 40)])
@pytest.mark.parametrize("task", ["grey", "binary"])
def test_tiny_flat_images(tmp_path, task, shape):
    Image.new("L", shape, 7).save(tmp_path / "flat.png")
    for add_noise in True, False:
        made = make_task(task, Request(image=tmp_path / "flat.png", add_noise=add_noise))
        assert made.crf.shape == shape[::-1]


@pytest.mark.parametrize(
    "flags",
    [
        ["--solvers", "icm,magic"],
        ["--solvers", ""],
        ["photo.png", "--task", "chain"],
        ["photo.png", "--task", "segmentation"],
        ["--task", "grey", "--scribbles", "s.png"],
        ["--reference", "clean.png"],
        ["--csv", "plot.png"],
        ["-o", "plot.jpg"],
        ["--animation", "a.mp4"],
        ["--coupling", "nan"],
        ["--labels", "1"],
        ["--task", "uai"],
        ["model.uai", "--labels", "3"],
        ["--task", "binary", "--labels", "3"],
        ["--task", "chain", "--connectivity", "8"],
        ["left.png", "--task", "stereo"],
        ["--right", "right.png"],
        ["--task", "inpainting", "--reference", "clean.png"],
    ],
)
def test_bad_usage(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    assert main(["compare", "-o", "plot.png", *flags]) == 2
    assert not list(tmp_path.iterdir())
