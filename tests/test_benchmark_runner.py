"""`benchmarks/run_all.py` knows every benchmark, and reports those that fail."""

import importlib.util
import re

import pytest

from manual import ROOT

FOLDER = ROOT / "benchmarks"


@pytest.fixture
def runner():
    spec = importlib.util.spec_from_file_location("run_all", FOLDER / "run_all.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_it_lists_every_script_with_arguments_that_the_script_knows(runner):
    benchmarks = [each for group in runner.TOPICS.values() for each in group]
    sources = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.py")}
    scripts = {name for name, source in sources.items() if '__name__ == "__main__"' in source}
    assert {each.script for each in benchmarks} == scripts - {"run_all.py"}
    for each in benchmarks:
        for word in set(each.command.split()[1:]) - {"DATA", "PGMAX"}:
            is_known = word.isdecimal() or re.search(
                f'def {word}\\(|"{word}"', sources[each.script]
            )
            assert is_known, each.command


def test_a_missing_peer_is_reported_and_the_rest_go_on(runner, tmp_path, capsys):
    (tmp_path / "lacking.py").write_text("print('| half a table |'); import a_peer_nobody_has")
    (tmp_path / "sound.py").write_text("import sys; print('| rows of', sys.argv[1], '|')")
    runner.FOLDER = tmp_path
    runner.TOPICS = {
        "first": [runner.Benchmark("lacking.py", slow=True)],
        "second": [runner.Benchmark("sound.py DATA", alone=True)],
    }
    assert runner.main([str(tmp_path)]) == 1
    printed = capsys.readouterr().out
    assert "| half a table |" in printed and "No module named 'a_peer_nobody_has'" in printed
    assert f"## sound.py DATA\n\n| rows of {tmp_path} |\n\nIt took" in printed
    assert "1 of 2 failed" in printed

    for choice in "--quick", "second", "sound.py":
        assert runner.main([str(tmp_path), choice]) == 0
        assert "0 of 1 failed" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        runner.main([str(tmp_path), "third"])
