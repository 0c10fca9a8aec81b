"""Pools on hosts and drivers that are short of room, or that lose it."""

import os
import shutil
import subprocess
import sys
from concurrent import futures

import muster
import pytest
from support import hold, release, started, until


@pytest.mark.parametrize("work, want", [
    ("sum(pool.map(len, (bytes(40_000) for _ in range(400))))", 400 * 40_000),
    ("sum(pool.submit(print, 'x' * 40_000).result() is None for _ in range(150))", 150),
    ("sum(pool.map(sum, [pool.put(bytes([n]) * 40_000) for n in range(200)]))", 40_000 * sum(range(200))),
    ("sum(sum(f.result()) for f in [pool.submit(lambda n: bytes([n]) * 40_000, n) for n in range(200)])", 40_000 * sum(range(200))),
])
def test_a_local_pool_needs_few_descriptors(work, want):
    program = f"import muster, sys\nwith muster.Executor(2) as pool: print({work}, file=sys.stderr)"
    command = ["sh", "-c", 'ulimit -n 128; exec "$@" >/dev/null', "sh", sys.executable, "-c", program]
    assert subprocess.run(command, capture_output=True, text=True, timeout=100, check=True).stderr.splitlines()[-1] == str(want)


@pytest.mark.parametrize("method", ["map", "imap"])
def test_a_local_pool_needs_little_temporary_space(method, tmp_path):
    mount = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=4m tmpfs "$0" && TMPDIR="$0" exec "$@"', tmp_path]
    if "CI" not in os.environ and not (shutil.which("unshare") and subprocess.run([*mount, "true"], check=False).returncode == 0):
        pytest.skip("cannot mount a tmpfs in a user namespace")
    program = f"import muster\nwith muster.Executor(2) as pool: print(sum(pool.{method}(len, (bytes(300_000) for _ in range(100)))))"
    assert subprocess.run([*mount, sys.executable, "-c", program], stdout=subprocess.PIPE, timeout=100, check=True).stdout == b"30000000\n"


def test_large_arguments_wait_for_room_on_the_driver(start_cluster):
    cluster = start_cluster("--max-state-size", "16M")
    with muster.Executor(1) as pool:
        pool.submit(hold)
        started()
        with futures.ThreadPoolExecutor() as threads:
            total = threads.submit(lambda: sum(pool.map(len, (bytes(200_000) for _ in range(100)))))
            until(lambda: "only as calls end" in cluster.run("why", 1).stdout)
            release()
            assert total.result() == 100 * 200_000


def test_values_that_stay_hold_no_argument_back(start_cluster):
    start_cluster("--max-state-size", "16M")
    with muster.Executor() as pool:
        shared = pool.put(bytes(9 << 20))
        pool.submit(hold)
        started()
        assert pool.submit(lambda a, b: len(a) + len(b), shared, bytes(40_000)).result() == (9 << 20) + 40_000
        release()


def test_shipped_modules_outlast_a_cleaner(start_cluster, tmp_path, monkeypatch):
    (tmp_path / "lab" / "shipped").mkdir(parents=True)
    for name in "__init__", "first", "second":
        (tmp_path / "lab" / "shipped" / f"{name}.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "lab")
    temp = tmp_path / "temp"
    temp.mkdir()
    start_cluster(hosts=()).add_executor("a", env={**os.environ, "TMPDIR": str(temp)})

    def load(name, gate=None):
        __import__("shipped")
        if gate:
            hold(gate)
        return __import__(name, fromlist=["_"]).__name__

    with muster.Executor(modules=["shipped"]) as pool:
        assert pool.submit(load, "shipped").result() == "shipped"
        shutil.rmtree(temp)
        assert pool.submit(load, "shipped.first").result() == "shipped.first"
        call = pool.submit(load, "shipped.second", "gate")
        started()
        shutil.rmtree(temp)
        release()
        assert call.result() == "shipped.second"
