"""The frame that every command shares: help, exit codes, outputs, batches and signals."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest

from gridcrf import io
from gridcrf.solvers._registry import SOLVERS
from gridcrf.support import atomic_write
from gridcrf_apps import sample_path
from gridcrf_apps._outputs import check_output
from gridcrf_apps._terminal import printable
from gridcrf_apps.cli import COMMANDS, _options, main
from gridcrf_apps.cli._batch import plan_jobs, run_jobs

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


def run_as_command(body, **options):
    """Run `body` in a new process, as the function of a command inside the real frame."""
    script = f"""
import os, signal, sys, time, warnings, logging
from pathlib import Path
from gridcrf_apps.cli import _main as cli
def run():
    {body}
cli.gridcrf.command("run")(run)
sys.argv[1:] = ["run"]
sys.exit(cli.main())
"""
    options = {"stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", script], text=True, timeout=100, **options)


def touch(folder, *names):
    paths = [folder / name for name in names]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text(path.name)
    return paths


def test_help_imports_nothing_heavy():
    script = """
import sys
from gridcrf_apps.cli import COMMANDS, main
assert main(["--help"]) == main(["--version"]) == 0
assert all(main([command.name, "--help"]) == 0 for command in COMMANDS)
sys.exit(" ".join({"numba", "numpy", "matplotlib", "PIL"} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(f"Usage: gridcrf {command.name}" in done.stdout for command in COMMANDS)


def test_the_solver_option_offers_every_solver():
    assert sorted(_options.SOLVER_NAMES) == sorted(SOLVERS)


@pytest.mark.parametrize(
    "arguments",
    [
        "nonsense",
        "denoise a.png",
        "denoise a.png -o b.png --sigma nan",
        "denoise a.png -o b.png --strength -1",
        "denoise a.png -o b.png --solver best",
        "denoise a.png -o b.xyz",
        "denoise a.png -o b.png --format tif",
        "denoise a.png -o b.png --figure b.png",
        "denoise a.png a.tif -o b.png",
        "denoise a.png a.tif -o out --figure b.png",
        "refine a.png a.tif -o b.jpg",
        "refine a.png a.tif -o b.png --logits --unknown 0",
    ],
)
def test_bad_usage_exits_2_with_two_lines(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    inputs = touch(tmp_path, "a.png", "a.tif")
    assert main(arguments.split()) == 2
    error, hint = capsys.readouterr().err.splitlines()
    assert error.startswith("Error: ")
    assert "--help" in hint
    assert sorted(tmp_path.iterdir()) == inputs


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.png -o b.png", "absent.png: No such file"),
        ("absent -o out/", "absent: No such file"),
        ("a.png -o b.png", "a.png is damaged, or is not"),
        ("a.png -o absent/b.png", "no folder absent"),
        ("a.png -o a.png", "--overwrite"),
        ("a.png -o .", "--overwrite"),
        ("a.png -o b.png --figure a.png", "--overwrite"),
        ("notes -o out", "no images in the folder notes"),
    ],
)
def test_a_failure_exits_1_with_one_line(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    touch(tmp_path, "a.png", "notes/a.txt")
    assert main(["denoise", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert Path("a.png").read_text() == "a.png"
    assert not Path("b.png").exists()


def test_an_unwritable_folder_is_found_before_the_work(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr("pathlib.Path.touch", refuse)  # Permissions do not stop root.
    with pytest.raises(OSError, match=r"cannot write in the folder .*: Permission denied"):
        check_output(tmp_path / "a.png", io.suffixes("image"), overwrite=False)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, error):
    (path,) = touch(tmp_path, "a.png")
    with pytest.raises(type(error)), atomic_write(path) as stream:
        stream.write(b"half")
        raise error
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "a.png")]


@posix_only
def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    (path,) = touch(tmp_path, "a.png")
    path.chmod(0o640)
    (tmp_path / "link.png").symlink_to(path)
    with atomic_write(tmp_path / "link.png") as stream:
        stream.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)


def names_for(inputs, output, **options):
    jobs = plan_jobs(inputs, str(output), io.suffixes("image"), overwrite=True, **options)
    return [job.target.name for job in jobs]


def test_outputs_never_collide(tmp_path):
    inputs = touch(tmp_path, "a/x.png", "b/X.PNG", "b/x_2.png", "b/x.jpg", "b/x.jfif")
    names = names_for([*inputs, inputs[0]], tmp_path / "out")
    assert names == ["x.png", "X_3.PNG", "x_2.png", "x.jpg", "x.tif"]
    names = names_for(inputs, tmp_path / "out", format_name="png")
    assert names == ["x.png", "X_3.png", "x_2.png", "x_4.png", "x_5.png"]


def test_a_result_never_replaces_another_input(tmp_path):
    inputs = touch(tmp_path, "a/x.png", "b/x.png")
    assert names_for(inputs, tmp_path / "b") == ["x_2.png", "x.png"]


def test_a_folder_gives_its_images_and_says_what_it_skips(tmp_path, caplog):
    caplog.set_level("INFO")
    touch(tmp_path, "in/b.JPG", "in/a é.png", "in/._a.png", "in/c.txt")
    assert names_for([tmp_path / "in"], tmp_path / "new/out") == ["a é.png", "b.JPG"]
    assert "c.txt: skipped, since it is text" in caplog.text
    assert (tmp_path / "new/out").is_dir()


def test_a_batch_goes_on_after_a_failure(tmp_path, capsys):
    inputs = [tmp_path / "absent.png", *touch(tmp_path, "bad.png", "done.png", "good.png")]
    touch(tmp_path, "out/done.png")

    def work(job):
        if job.source.stem == "bad":
            raise RuntimeError("two\nlines")
        job.target.write_text("result")

    with pytest.raises(click.ClickException, match="3 of 4 files failed"):
        run_jobs(
            plan_jobs(inputs, f"{tmp_path}/out", io.suffixes("image"), overwrite=False), work, ""
        )
    lines = capsys.readouterr().err.splitlines()
    assert all(path.name in line for path, line in zip(inputs[:3], lines, strict=True))
    assert [path.read_text() for path in sorted((tmp_path / "out").iterdir())] == [
        "done.png",
        "result",
    ]


def test_names_cannot_break_a_line_or_drive_the_terminal():
    assert printable("é [b]\n\x1b[2J\udcff") == r"é [b]\n\x1b[2J\udcff"


def test_library_warnings_and_tracebacks_stay_off_the_terminal():
    done = run_as_command("warnings.warn('a'); logging.getLogger('tifffile').error('b'); {}['c']")
    assert (done.returncode, done.stderr) == (1, "Error: KeyError: 'c'\n")


@posix_only
@pytest.mark.parametrize(
    "body",
    [
        "signal.raise_signal(signal.SIGINT)",
        "signal.raise_signal(signal.SIGTERM)",
        # Raised in a finaliser, where Python would drop it.
        "type('A', (), {'__del__': lambda _: signal.raise_signal(2)})()\n"
        "    for _ in range(999): time.sleep(0.01)",
        # Passed on as another exception, as compiled code may do.
        "try: signal.raise_signal(2)\n    finally: raise SystemError",
    ],
)
def test_a_signal_stops_the_command_plainly(body):
    done = run_as_command(body, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert (done.returncode, done.stderr.strip()) == (1, "Interrupted.")


@posix_only
def test_progress_shows_only_on_a_terminal():
    body = """from gridcrf_apps._terminal import progress_bar
    with progress_bar("outer"), progress_bar("[/b]name") as progress:
        progress(1, 2); time.sleep(0.3)"""
    assert run_as_command(body).stderr == ""
    screen, terminal = os.openpty()
    done = run_as_command(body, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    assert done.returncode == 0
    assert all(text in shown for text in ("outer", "[/b]name", "50%"))


def test_compilation_is_announced_once_and_only_when_it_happens(capsys):
    import numba

    from gridcrf_apps.cli._compiling import compilation_note

    double = numba.njit(lambda x: 2 * x)
    for expected in (1, 0):
        with compilation_note("train"):
            assert (double(1), double(1.5)) == (2, 3)
        assert capsys.readouterr().err.count("Compiling") == expected


def test_samples_are_found_and_credited():
    folder = sample_path("camera.png").parent
    credits = (folder / "README.md").read_text()
    assert all(f"`{path.name}`" in credits for path in folder.glob("*.png"))
    with pytest.raises(ValueError, match=r"camera\.png"):
        sample_path("absent.png")
