"""`make reproduce`, on small notebooks in a scratch project."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil
import pytest
from helpers import ROOT, large_in_memory, search_path
from nbformat.v4 import new_code_cell, new_notebook

from companion import publishing, runner

DRAW = """
from companion.notebook import Run, plots
run = Run("01", PROFILE, DEVICE)
print("a", flush=True); print("b")
figure, axis = plots.panel()
axis.plot([1, 2])
run.show("line", figure, "A rising line.")
"""
# As `DRAW` does, but with no seconds spent on imports.
STAGE = "import os; open(os.environ['MLPINIT_STAGE'] + '/01_line.png', 'w').close()"
# Each of two notebooks waits for the other.
MEET = """
import os, time
open("../{own}", "w").close()
while not os.path.exists("../{other}"): time.sleep(0.1)
"""
SURPRISE = """
run.judge("second-task", False, ratio=0.1)
run.finish()
"""


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "a project"
    for folder in ("notebooks", "figures", "docs"):
        (root / folder).mkdir(parents=True)
    shutil.copytree(ROOT / "companion", root / "companion")  # it finds the rest from its own place
    (root / "figures" / "01_old.png").write_text("old")
    for page in ("README.md", "docs/verdicts.md", "docs/chinese.md"):
        (root / page).write_text("A page with no generated parts.\n")
    return root


def write(project, *sources, name="01_a"):
    parameters = new_code_cell(
        'PROFILE, DEVICE = "quick", "auto"', metadata={"tags": ["parameters"]}
    )
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(
        new_notebook(cells=[parameters, *map(new_code_cell, sources)], metadata=kernel),
        project / "notebooks" / f"{name}.ipynb",
    )


def launch(project, *arguments, cores=1):
    command = [sys.executable, "-m", "companion.runner", *arguments]
    environment = os.environ | {"PYTHONPATH": search_path(project, ROOT)}
    environment["LOKY_MAX_CPU_COUNT"] = str(cores)
    return subprocess.Popen(
        command,
        cwd=project.parent,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process):
    complaints = process.communicate(timeout=120)[1]
    return process.returncode, complaints


def published(project):
    return {
        path.name: path.read_bytes()
        for folder in ("notebooks", "figures")
        for path in (project / folder).iterdir()
    }


@pytest.mark.slow
def test_two_runs_are_identical_and_a_surprise_is_published_but_fails(project):
    write(project, DRAW, SURPRISE)
    code, complaints = finish(launch(project))
    first = published(project)
    assert code == 1 and "second-task: measured 'does not hold'" in complaints
    assert set(first) == {
        "01_a.ipynb",
        "01_line.png",
        "01_line.csv",
        "01_line.pdf",
        "01_claims.json",
        "01_run.json",
    }
    assert (
        b"injected" not in first["01_a.ipynb"] and str(project).encode() not in first["01_a.ipynb"]
    )
    finish(launch(project, cores=2))
    assert published(project) == first


@pytest.mark.slow
@pytest.mark.skipif(psutil.cpu_count() < 2, reason="one core runs one notebook at a time")
@large_in_memory
def test_a_quick_run_goes_side_by_side_writes_under_build_and_clears_killed_runs(project):
    ended = subprocess.Popen([sys.executable, "-c", ""])
    ended.wait()
    for process in (ended.pid, os.getpid()):
        (project / "build" / f"run-{process}-a").mkdir(parents=True)
    write(project, STAGE, MEET.format(own="a", other="b"))
    write(project, MEET.format(own="b", other="a"), name="02_b")
    before = published(project)
    assert finish(launch(project, "--profile", "quick", cores=2))[0] == 0
    assert published(project) == before
    assert set(published(project / "build/quick")) == {"01_a.ipynb", "01_line.png", "02_b.ipynb"}
    assert [path.name for path in project.glob("build/run-*")] == [f"run-{os.getpid()}-a"]


@pytest.mark.parametrize(
    ("cores", "notebooks", "shared"),
    [(1, 11, (1, 1)), (2, 11, (2, 1)), (2, 1, (1, 2)), (16, 11, (4, 4))],
)
def test_every_core_gets_work(cores, notebooks, shared):
    assert runner.share_cores(cores, notebooks) == shared


@pytest.mark.parametrize(
    ("cell", "words"),
    [("1 / 0", "ZeroDivisionError"), ("raise SystemExit(0)", "did not run to its end")],
)
@pytest.mark.slow
def test_a_failure_publishes_nothing(project, cell, words, monkeypatch, capfd):
    write(project, STAGE, cell, "print('never')")
    before = published(project)
    monkeypatch.setattr(runner, "BUILD", project / "build")
    with pytest.raises(SystemExit, match=r"01_a\.ipynb stopped"):
        runner.reproduce([project / "notebooks" / "01_a.ipynb"], project, "full", "cpu")
    assert words in capfd.readouterr().err and published(project) == before


def test_a_full_disk_leaves_what_was_published(project, tmp_path, monkeypatch):
    write(project, "1")
    stage = tmp_path / "stage"
    stage.mkdir()
    for name in ("01_a.ipynb", "01_line.csv", "01_line.png"):
        (stage / name).write_text("new")
    before, room, write_bytes = published(project), iter([3, 3, 1]), Path.write_bytes

    def until_full(path, data):
        if write_bytes(path, data[: next(room)]) < len(data):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", until_full)
        publishing.publish(stage / "01_a.ipynb", project)
    assert published(project) == before
    publishing.publish(stage / "01_a.ipynb", project)
    assert published(project) == {path.name: b"new" for path in stage.iterdir()}


@pytest.mark.slow
def test_an_interrupt_publishes_nothing(project):
    write(project, STAGE, "import time; open('../started', 'w').close(); time.sleep(100)")
    before, process = published(project), launch(project)
    while not (project / "started").exists() and process.poll() is None:
        time.sleep(0.1)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    code, complaints = finish(process)
    assert code == 1 and "01_a.ipynb stopped" in complaints and "KeyboardInterrupt" in complaints
    alive = psutil.wait_procs(children, timeout=3)[1]
    assert len(children) >= 2 and all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    assert published(project) == before


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [("--profile", "quik", "PROFILE"), ("--device", "gpu", "DEVICE"), ("--notebooks", "1", "NB")],
)
def test_a_misspelt_setting_is_a_clear_error(monkeypatch, flag, value, words):
    monkeypatch.setattr(sys, "argv", ["runner", flag, value])
    monkeypatch.delattr(runner, "reproduce")  # it must never reach the real notebooks
    with pytest.raises(SystemExit, match=f"^Unknown {words}"):
        runner.main()
