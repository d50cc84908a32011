import os
import signal
import subprocess
import sys
import time

import joblib
import psutil
import pytest
import torch
from helpers import ROOT, cut_short, large_in_memory, search_path
from test_training import data, networks

from mlpinit_lab import train
from mlpinit_lab.sweeps import sweep
from mlpinit_lab.training import Group, train_groups
from mlpinit_lab.training.descent import Recipe

SCRIPT = """
import sys, torch
from mlpinit_lab import train
from companion.networks import mlp
models = [mlp([2, 9, 1]) for _ in range(24)]
print(train(models, torch.rand(99, 2), torch.rand(99), int(sys.argv[1]), device="cpu").shape)
"""


def losses(widths):
    return train(
        networks(widths, 20, dtype=torch.float32),
        *data(widths, 300, torch.float32),
        steps=30,
        device="cpu",
    )


@pytest.mark.slow
@large_in_memory
def test_workers_see_no_gpu_and_give_the_same_results_on_any_backend(two_workers, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert sweep(os.getenv, [("CUDA_VISIBLE_DEVICES",)] * 2) == ["", ""]
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"
    for widths in ([3, 30, 2], [3, 30, 30, 2]):
        with joblib.parallel_config(n_jobs=1):
            alone = losses(widths)
        for backend in ("loky", "multiprocessing", "threading", "sequential"):
            with joblib.parallel_config(backend=backend, n_jobs=2):
                assert losses(widths).equal(alone)


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.filterwarnings("error")
def test_a_cache_that_was_cut_short_is_rebuilt_in_silence(tmp_path, kept, capfd, caplog):
    def run():
        return sweep(sorted, [(range(99, 0, -1),)], cache=tmp_path)

    expected = run()
    cut_short(tmp_path, kept)
    assert run() == expected
    assert capfd.readouterr() == ("", "") and not caplog.records


@pytest.mark.slow
@large_in_memory
def test_a_dask_cluster_gives_the_same_results():
    distributed = pytest.importorskip("distributed", reason="needs the extra 'cluster'")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.Client(**options) as client, joblib.parallel_config(backend="dask"):
        spread = losses([3, 30, 2])
        assert all(client.run(lambda: "mlpinit_lab.training" in sys.modules).values())
    assert spread.equal(losses([3, 30, 2]))


def busy_span(_):
    began = time.time()
    time.sleep(0.2)
    return began, time.time()


def test_a_limit_on_workers_holds_under_dask():
    distributed = pytest.importorskip("distributed", reason="needs the extra 'cluster'")
    options = {"n_workers": 4, "threads_per_worker": 1, "dashboard_address": None}

    def most_at_once(**limit):
        with joblib.parallel_config(backend="dask", **limit):
            spans = sweep(busy_span, [(number,) for number in range(8)])
        return max(sum(began <= time < ended for began, ended in spans) for time, _ in spans)

    with distributed.Client(processes=False, **options):
        assert most_at_once(n_jobs=2) == 2 < most_at_once()


def test_the_callers_threads_and_denormals_are_kept():
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        train(networks([3, 4, 1], 1), *data([3, 1]), steps=1)
        assert torch.get_num_threads() == 3 and torch.tensor(1e-30) * 1e-10 > 0
    finally:
        torch.set_num_threads(threads)


def test_the_cache_is_keyed_on_the_inputs(tmp_path):
    def run(rate):
        group = Group(networks([3, 4, 1], 2), *data([3, 1]), rate)
        (losses,) = train_groups([group], Recipe(5), torch.device("cpu"), tmp_path)
        return losses

    def stored():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("output.pkl")}

    first = run(0.1)
    after_first = stored()
    assert run(0.1).equal(first)
    assert stored() == after_first
    assert not run(0.2).equal(first)
    assert len(stored()) == 2


def script(tmp_path, steps, **options):
    (tmp_path / "plain.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "plain.py", str(steps)]
    environment = os.environ | {"PYTHONPATH": search_path(ROOT)}
    return psutil.Popen(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


@pytest.mark.slow
@large_in_memory
def test_a_script_needs_no_main_guard(tmp_path, two_workers):
    assert script(tmp_path, 3).communicate(timeout=120) == ("torch.Size([24, 3])\n", "")


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="one core starts no workers")
@pytest.mark.slow
@large_in_memory
def test_ctrl_c_leaves_no_worker_behind(tmp_path, two_workers):
    process = script(
        tmp_path, 3_000_000, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    deadline = time.monotonic() + 60
    while (
        sum(child.cpu_times().user > 2 for child in process.children()) < 2
        and time.monotonic() < deadline
    ):
        time.sleep(0.2)
    children = process.children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    _, alive = psutil.wait_procs(children, timeout=3)
    assert len(children) >= 2 and all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
