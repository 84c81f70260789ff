"""Many workers, and what goes wrong with them. The runs that get killed are plain scripts with no guard."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import mien
from mien.batch import reading
from tests import drawn
from tests.study.ruler import POISON, SLOW, Ruler, write_clip

ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
SCRIPT = """
import pathlib, resource, signal, sys, mien
from tests.study.ruler import Ruler
signal.signal(signal.SIGINT, signal.default_int_handler)
resource.setrlimit(resource.RLIMIT_FSIZE, [int(sys.argv[1])] * 2)
mien.analyze("clips", model=Ruler(pathlib.Path("armed").absolute()), output="t.csv", jobs=2)
"""


@pytest.fixture
def ruler(tmp_path, monkeypatch):
    """A model, in a folder with six clips. The last is the longest, and stalls while the model is armed."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for number in range(5):
        write_clip(Path(f"clips/{number}.csv"), rng.random(40))
    write_clip(Path("clips/5.csv"), [*rng.random(2000), SLOW])
    return Ruler(Path("armed").absolute())


@pytest.fixture
def redone(monkeypatch):
    """The names of the files that runs in this process have handed to workers."""
    names, jobs = [], reading.Batch._jobs

    def listing(self):
        for job in jobs(self):
            names.extend(recording.path.name for recording in job.recordings.values())
            yield job

    monkeypatch.setattr(reading.Batch, "_jobs", listing)
    return names


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def stalled_worker():
    return psutil.Process(int(wait_for(lambda: Path("pid").exists() and Path("pid").read_text())))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def table_bytes(ruler, output="t.csv", **options):
    mien.analyze("clips", model=ruler, output=output, **options)
    return Path(output).read_bytes()


def interrupt(ruler, how):
    ruler.armed.touch()
    with subprocess.Popen([sys.executable, "-c", SCRIPT, "-1"], env=ENVIRONMENT) as run:
        try:
            worker = stalled_worker()
            wait_for(lambda: len(list(Path(".t.csv.work").glob("[!.]*.spool"))) == 5)
        finally:
            run.send_signal(how)
    wait_for(lambda: has_ended(worker))
    ruler.armed.unlink()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_resuming_keeps_what_was_finished(ruler, redone, how):
    older = table_bytes(ruler, smooth=0)
    redone.clear()
    interrupt(ruler, how)
    assert Path("t.csv").read_bytes() == older
    assert Path(".t.csv.work").stat().st_mode & 0o077 == 0
    resumed = table_bytes(ruler, resume=True)
    assert redone == ["5.csv"]
    assert {path.name for path in Path().iterdir()} == {"clips", "pid", "t.csv"}
    assert resumed == table_bytes(ruler, "unbroken.csv")


@pytest.mark.parametrize(("limit", "lost"), [(50_000, ["5.csv"]), (200_000, [])], ids=["spool", "table"])
def test_a_full_disk_loses_nothing(ruler, redone, limit, lost):
    run = subprocess.run([sys.executable, "-c", SCRIPT, str(limit)], env=ENVIRONMENT, capture_output=True)
    assert run.returncode == 1 and b"File too large" in run.stderr
    assert not Path("t.csv").exists()
    resumed = table_bytes(ruler, resume=True)
    assert redone == lost
    assert resumed == table_bytes(ruler, "unbroken.csv")


def test_what_has_changed_is_redone(ruler, redone):
    Path("clips/6.csv").touch()  # a failure keeps the work folder from one run to the next

    def redoes(model=ruler, **options):
        redone.clear()
        with pytest.warns(match="6.csv: the file is empty"):
            table = mien.analyze("clips", model=model, output="t.csv", resume=True, jobs=1, **options)
        return "".join(name[0] for name in redone), table

    _, first = redoes()
    changed, unsmoothed = redoes(smooth=0)
    assert changed == "6" and not unsmoothed.AU12.equals(first.AU12)
    clip, before = Path("clips/2.csv"), Path("clips/2.csv").stat()
    clip.write_text(clip.read_text().replace(",16\n", ",17\n"))  # the same size, and then the same date
    os.utime(clip, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redoes()[0] == "26"
    for spool in Path(".t.csv.work").glob("*.spool"):
        if spool.stat().st_size > 50_000:
            spool.write_bytes(spool.read_bytes()[:-9])
    assert redoes()[0] == "56"
    assert redoes(max_faces=1)[0] == redoes(Ruler(gain=2))[0] == "0123456"


def test_a_lost_worker_is_replaced(ruler):
    ruler.armed.touch()
    with ThreadPoolExecutor() as background:
        run = background.submit(table_bytes, ruler)
        try:
            stalled_worker().kill()
        finally:
            ruler.armed.unlink()
        assert run.result() == table_bytes(ruler, "unbroken.csv", jobs=1)


@pytest.mark.parametrize("min_jobs", [32, 1], ids=["one file a job", "bundled"])
def test_a_file_that_crashes_its_worker_fails_alone(ruler, redone, monkeypatch, min_jobs):
    monkeypatch.setattr(reading, "MIN_JOBS", min_jobs)
    write_clip(Path("clips/5.csv"), [1, 2])
    write_clip(Path("clips/2.csv"), [1, POISON])
    ruler.armed.touch()
    for _ in range(2):  # the second time it is the only file left, and must still not run in this process
        with pytest.warns(match="2.csv: it crashed"):
            table = mien.analyze("clips", model=ruler, output="t.csv", resume=True)
        assert table.groupby("source").status.first().tolist() == ["ok", "ok", "error", "ok", "ok", "ok"]
    assert redone[6:] == ["2.csv"]


def test_the_table_is_the_same_for_any_number_of_workers(drawn_landmarks, tmp_path, monkeypatch):
    inputs = [*drawn.manifest().path]
    inputs += [shutil.copy(drawn_landmarks, tmp_path / f"{n}.csv") for n in range(5)]
    one = mien.analyze(inputs, jobs=1)
    monkeypatch.setattr(reading, "MIN_JOBS", 4)
    other = mien.analyze(inputs[::-1], jobs=2)
    other["recording"] = len(inputs) - 1 - other.recording
    by_source = [table.sort_values("source", kind="stable", ignore_index=True) for table in (one, other)]
    pd.testing.assert_frame_equal(*by_source, check_exact=True)


@contextmanager
def cluster():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_port=0
    ) as local:
        yield local


def test_dask_gives_the_same_table_despite_a_lost_worker_and_a_crash(ruler):
    write_clip(Path("clips/2.csv"), [1, POISON])
    ruler.armed.touch()
    with cluster() as local, ThreadPoolExecutor() as background:
        with pytest.warns(match="2.csv: it crashed"):
            run = background.submit(table_bytes, ruler, scheduler=local.scheduler_address)
            try:
                child = stalled_worker()
                wait_for(lambda: len(list(Path(".t.csv.work").glob("[!.]*.spool"))) == 4)
                wait_for(lambda: sum(len(w.processing) for w in local.scheduler.workers.values()) == 1)
                child.parent().kill()
            finally:
                ruler.armed.unlink()
            run.result()
        resumed = table_bytes(ruler, scheduler=local.scheduler_address, resume=True)
    assert resumed == table_bytes(ruler, "local.csv")


def test_a_scheduler_that_is_not_there(ruler, monkeypatch):
    monkeypatch.setattr("mien.batch.workers.CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(mien.MienError, match="no Dask scheduler answers"):
            table_bytes(ruler, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


def test_a_cluster_with_no_worker_says_so_and_does_not_wait_for_ever(ruler, monkeypatch, caplog):
    from distributed import LocalCluster

    monkeypatch.setattr("mien.batch.workers.QUIET_WAIT_SECONDS", 0)
    monkeypatch.setattr("mien.batch.workers.MAX_WAIT_SECONDS", 3)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_port=0) as local,
        pytest.raises(mien.MienError, match="has had no worker"),
    ):
        table_bytes(ruler, scheduler=local.scheduler_address)
    assert "has no worker" in caplog.text
