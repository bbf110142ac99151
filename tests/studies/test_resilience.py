"""Real processes, really killed."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cbmlab

TOP = 'seeds = [0, 1, 2]\nmethods = ["cbm", "lf-cbm"]'


def trained(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("jobs/*/training.json")}


def wait_for_a_model(out, is_running):
    deadline = time.monotonic() + 300
    while not trained(out):
        assert is_running()
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def undisturbed(write_study, tmp_path, monkeypatch):
    cbmlab.study(write_study(TOP), tmp_path / "undisturbed")
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path / "an empty cache"))
    return (tmp_path / "undisturbed/results.csv").read_text()


def test_a_killed_study_resumes(write_study, undisturbed, tmp_path):
    file, out = write_study(TOP), tmp_path / "out"
    with subprocess.Popen([sys.executable, "-m", "cbmlab", "study", file, "--out", out]) as first:
        try:
            wait_for_a_model(out, lambda: first.poll() is None)
        finally:
            first.kill()
    before = trained(out)
    assert 0 < len(before) < 6
    cbmlab.study(file, out)
    assert (out / "results.csv").read_text() == undisturbed
    assert before.items() < trained(out).items()


def test_dask_gives_the_same_results_though_a_worker_is_killed(write_study, undisturbed, tmp_path):
    from distributed import Client, LocalCluster

    file, out = write_study(TOP), tmp_path / "out"
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor(1) as thread,
    ):
        workers = client.run(os.getpid)
        running = thread.submit(cbmlab.study, file, out, scheduler=cluster.scheduler_address)
        wait_for_a_model(out, lambda: not running.done())
        busy = next(address for address, tasks in client.processing().items() if tasks)
        os.kill(workers[busy], signal.SIGKILL)
        assert len(trained(out)) < 6
        assert running.result().failures.empty
    assert (out / "results.csv").read_text() == undisturbed


def test_local_processes_give_the_same_results(write_study, undisturbed, tmp_path):
    cbmlab.study(write_study(TOP), tmp_path / "out", workers=2)
    assert (tmp_path / "out/results.csv").read_text() == undisturbed
