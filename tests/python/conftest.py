import faulthandler
import json
import os
import random
import re
import subprocess
import sys

import cloudpickle
import muster
import pytest
import support

cloudpickle.register_pickle_by_value(support)


@pytest.fixture(autouse=True)
def surroundings(request, tmp_path, monkeypatch):
    """Each test has a folder of its own. Workers need not import its module, and a hang shows where it is."""
    monkeypatch.chdir(tmp_path)
    cloudpickle.register_pickle_by_value(request.module)
    faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


class Cluster:
    def __init__(self, folder, driver_args):
        self.state, self.driver_args, self.processes = folder / "state", driver_args, []
        # An address of its own keeps other tests off the port while the driver restarts.
        self.address = f"127.{random.randrange(1, 250)}.{random.randrange(250)}.1:0" if sys.platform == "linux" else "127.0.0.1:0"
        self.start_driver()

    def spawn(self, *args, **options):
        process = subprocess.Popen([os.environ["MUSTER_BINARY"], *args], **options)
        self.processes.append(process)
        return process

    def start_driver(self):
        log = self.state.with_suffix(".log")
        with log.open("w") as stderr:
            self.driver = self.spawn("driver", "--listen", self.address, "--state", self.state, *self.driver_args, stderr=stderr)
        self.address = support.until(lambda: re.search(r"listening on ([^;]+);", log.read_text()))[1]

    def add_executor(self, host, *args, **options):
        process = self.spawn("executor", "--host", host, "--cpus", "1", *args, stderr=subprocess.DEVNULL, **options)
        support.until(lambda: any(e["host"] == host and e["state"] == "active" for e in self.json("executors")))
        return process

    def run(self, *args):
        return subprocess.run([os.environ["MUSTER_BINARY"], *map(str, args)], capture_output=True, text=True, check=False)

    def json(self, *args):
        return json.loads(self.run(*args, "--json").stdout)

    def status(self, job):
        return self.json("status", job)

    def stored_bytes(self):
        return int(subprocess.run(["du", "-sk", self.state / "jobs"], capture_output=True, check=False).stdout.split()[0]) << 10


@pytest.fixture
def start_cluster(tmp_path_factory, monkeypatch):
    """Starts a driver and executors of one core each, which muster.Executor() then finds."""
    clusters = []

    def start(*driver_args, hosts=("a", "b")):
        cluster = Cluster(tmp_path_factory.mktemp("cluster"), driver_args)
        clusters.append(cluster)
        monkeypatch.setenv("MUSTER_DRIVER", cluster.address)
        monkeypatch.setenv("MUSTER_SECRET_FILE", str(cluster.state / "secret"))
        for host in hosts:
            cluster.add_executor(host)
        return cluster

    yield start
    for process in (process for cluster in clusters for process in cluster.processes):
        process.kill()
        process.wait()


@pytest.fixture
def cluster(start_cluster):
    return start_cluster()


@pytest.fixture
def local():
    with muster.Executor(2) as pool:
        yield pool
        pool._session.abort()  # a test that has failed may have left calls waiting


@pytest.fixture(params=["local", "cluster"])
def pool(request):
    if request.param == "cluster":
        request.getfixturevalue("cluster")
    with muster.Executor(2 if request.param == "local" else None) as pool:
        yield pool
        pool._session.abort()
