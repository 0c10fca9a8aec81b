"""What a call can do to its worker, and what its host may lack."""

import os
import pathlib
import signal
import subprocess
import sys
import time

import muster
import pytest
from support import hold, is_alive, note, notes, release, started, until

MISHAPS = {
    "exit": lambda: os._exit(3),
    "signal": lambda: os.kill(os.getpid(), signal.SIGKILL),
}


@pytest.mark.parametrize("kind", MISHAPS)
def test_a_crash_among_short_calls_costs_only_its_own(pool, kind):
    mishap, unlucky = MISHAPS[kind], {700, 2100, 2101, 3999}
    calls = [pool.submit(lambda n: mishap() if note(n) in unlucky else n, n) for n in range(4000)]
    assert {n: call.exception().kind for n, call in enumerate(calls) if call.exception()} == dict.fromkeys(unlucky, kind)
    assert sorted(map(int, notes())) == list(range(4000))


def test_a_long_call_among_short_ones_holds_up_no_other(pool):
    results = pool.imap(lambda n: hold(value=n) if note(n) == 3000 else n, range(6000), ordered=False, buffersize=6000)
    assert sorted(next(results) for _ in range(5999)) == [n for n in range(6000) if n != 3000]
    release()
    assert list(results) == [3000]
    assert len(notes()) == 6000


def test_output_belongs_to_its_own_call(cluster):
    with muster.Executor() as pool:
        list(pool.map(lambda n: n % 500 == 0 and os.write(1, b"%d\n" % n), range(1, 3001)))
    for task in range(500, 3001, 500):
        assert cluster.run("logs", pool.job_id, "--task", task).stdout == f"{task}\n"


def test_a_hang_ends_with_its_timeout_and_takes_its_children_along(pool):
    def hang():
        note(subprocess.Popen(["sleep", "1000"], start_new_session=True).pid)
        time.sleep(1000)

    assert pool.options(timeout=0.3).submit(hang).exception().kind == "timeout"
    assert not is_alive(notes()[0])
    assert pool.submit(abs, -1).result() == 1


def test_imports_do_not_count_against_a_timeout(local, tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text("import muster, time\nif muster.current_task(): time.sleep(1.5)\ndef f(): return 1")
    monkeypatch.syspath_prepend(tmp_path)
    assert local.options(timeout=1).submit(__import__("slow").f).result() == 1


def test_a_call_that_outgrows_its_memory_fails_or_gets_more(local):
    def grow(wait):
        data = b"x" * (300 << 20)
        until(lambda: not wait or muster.current_task().attempt > 1)
        return len(data)

    assert local.options(mem="100M").submit(grow, True).exception().kind == "memory"
    assert local.options(mem=["100M", "1G"]).submit(grow, True).result() == 300 << 20


def test_a_worker_that_dies_while_idle_costs_nothing():
    with muster.Executor(1) as pool:
        pid = pool.submit(os.getpid).result()
        os.kill(pid, signal.SIGKILL)
        until(lambda: not is_alive(pid))
        assert pool.submit(os.getpid).result() != pid


def test_children_and_descriptors_do_not_pile_up():
    def leave_orphan():
        return int(subprocess.check_output("sleep 1000 >/dev/null 2>&1 & echo $!", shell=True))

    with muster.Executor(1) as pool:
        orphans = [pool.submit(leave_orphan).result() for _ in range(12)]
        assert sum(map(is_alive, orphans)) <= 3
        assert max(pool.map(lambda _: os.open(os.devnull, os.O_RDONLY), range(600))) < 100
    assert not any(map(is_alive, orphans))


def test_a_helper_process_that_stays_does_not_cost_the_worker():
    def with_helper(_):
        if not hasattr(sys, "helper"):
            sys.helper = subprocess.Popen(["sleep", "1000"])
        subprocess.run(["true"], check=True)
        return os.getpid()

    with muster.Executor(1) as pool:
        assert len(set(pool.map(with_helper, range(40)))) == 1


def test_a_call_can_fork_and_read_stdin(local):
    def inner_pool():
        import multiprocessing

        with multiprocessing.get_context("fork").Pool(2) as inner:
            return inner.map(abs, [-1, -2]), sys.stdin.read()

    assert local.submit(inner_pool).result() == ([1, 2], "")


def test_idle_workers_end(cluster):
    with muster.Executor(idle_timeout=0.2) as pool:
        pid = pool.submit(os.getpid).result()
        until(lambda: not is_alive(pid))
        assert pool.submit(abs, -1).result() == 1
    with muster.Executor(idle_timeout="1h") as pool:
        pid = pool.submit(os.getpid).result()
    until(lambda: not is_alive(pid))


def test_each_call_starts_with_its_own_gpus_and_threads(start_cluster):
    def seen(gate=None):
        if gate:
            hold(gate)
        at_start = dict(entry.split("=", 1) for entry in pathlib.Path("/proc/self/environ").read_text().split("\0") if entry)
        return at_start.get("CUDA_VISIBLE_DEVICES"), at_start["OMP_NUM_THREADS"], os.getpid()

    cluster = start_cluster(hosts=())
    cluster.add_executor("g", "--cpus", "4", "--gpu-ids", "3,5", "--hide-gpus")
    with muster.Executor() as pool:
        both = [pool.options(gpus=1).submit(seen, gate) for gate in "ab"]
        holders = started("a"), started("b")
        release("a"), release("b")
        assert sorted(call.result()[:2] for call in both) == [("3", "1"), ("5", "1")]
        assert pool.options(cpus=3).submit(seen).result()[:2] == ("", "3")
        assert pool.options(gpus=2).submit(lambda: [*map(is_alive, holders)]).result() == [False, False]


@pytest.mark.parametrize(("options", "cure"), [
    ({"python": "/nowhere/python"}, "cannot run the interpreter /nowhere/python.*python="),
    ({"python": os.environ.get("OTHER_PYTHON")}, r"is cpython 3\.10, but the caller has cpython 3\.\d+; name .* with python="),
    ({"workdir": "/nowhere"}, 'cannot run in the folder "/nowhere".*workdir='),
])
def test_what_every_host_lacks_is_named_with_its_cure(cluster, options, cure):
    with muster.Executor(**options) as pool:
        for call in [pool.submit(abs, n) for n in range(100)]:
            with pytest.raises(muster.TaskError, match=f"on host [ab]: .*{cure}"):
                call.result()


def test_a_host_that_lacks_the_interpreter_gets_no_calls(start_cluster, tmp_path):
    cluster = start_cluster(hosts=("bare",))
    (tmp_path / "own-python").symlink_to(sys.executable)
    cluster.add_executor("good", env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"})
    with muster.Executor(python="own-python") as pool:
        assert set(pool.map(lambda _: os.environ["MUSTER_HOST"], range(200))) == {"good"}
        assert "no interpreter named own-python" in cluster.run("executors").stdout


def test_a_missing_module_is_named_and_can_be_shipped(cluster, tmp_path, monkeypatch):
    package = tmp_path / "laptop/mine"
    package.mkdir(parents=True)
    (package / "data.txt").write_text("shipped")
    (package / "__init__.py").write_text("import pathlib\ndef read(): return pathlib.Path(__file__).with_name('data.txt').read_text()")
    monkeypatch.syspath_prepend(package.parent)
    mine = __import__("mine")
    with muster.Executor() as plain, muster.Executor(modules=[mine]) as shipping:
        package.parent.rename(tmp_path / "elsewhere")
        with pytest.raises(ModuleNotFoundError, match=r"No module named 'mine' on host [ab]; install it .* modules=\['mine'\]"):
            plain.submit(mine.read).result()
        assert shipping.submit(mine.read).result() == "shipped"


def test_options_of_workers(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("OURS", "sent")
    with muster.Executor(env=["OURS"], initializer=note, initargs=["set up"], max_tasks_per_child=2, require="a") as pool:
        assert pool.submit(lambda: (os.environ["OURS"], os.getcwd())).result() == ("sent", str(tmp_path))
        assert len(set(pool.map(lambda _: os.getpid(), range(5)))) == 3
    assert notes() == ["set up"] * 3


def test_a_failed_initializer_breaks_the_pool():
    with muster.Executor(initializer=int, initargs=["x"]) as pool:
        with pytest.raises(muster.SetupError, match="ValueError"):
            pool.submit(abs, 1).result()
        with pytest.raises(muster.SetupError):
            pool.submit(abs, 1)


def test_a_call_that_redirects_stdout_or_forks_does_not_harm_the_next(capsys):
    def fork():
        if not os.fork():
            sys.exit(4)
        return os.waitstatus_to_exitcode(os.wait()[1])

    with muster.Executor(1) as pool:
        pool.submit(lambda: setattr(sys, "stdout", None)).result()
        assert pool.submit(fork).result() == 4
        pool.submit(print, "heard")
    assert capsys.readouterr() == ("heard\n", "")


def test_a_straggler_gets_a_copy(cluster):
    with muster.Executor(speculate=True) as pool:
        results = pool.map(lambda n: hold() if n == 3 and muster.current_task().attempt == 1 and not notes() and note(n) else n, range(12))
        assert list(results) == list(range(12))
