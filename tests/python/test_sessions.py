"""Long sessions, their ends, and what the commands show of them."""

import csv
import gc
import os
import pathlib
import signal
import subprocess
import sys
import textwrap
from concurrent import futures

import muster
import pytest
from support import hold, is_alive, note, notes, release, started, until


def test_a_result_is_freed_once_it_is_dropped_and_its_dependents_have_ended(cluster):
    with muster.Executor() as pool:
        large = pool.submit(os.urandom, 8 << 20)
        dependent = pool.submit(lambda data, _: len(data), large, pool.submit(hold))
        futures.wait([large])
        del large
        gc.collect()
        assert cluster.stored_bytes() > 8 << 20
        release()
        assert dependent.result() == 8 << 20
        until(lambda: cluster.stored_bytes() < 1 << 20)


@pytest.mark.parametrize(("size", "max_workers"), [(20_000, None), (20_000, 2), (1 << 20, None)])
def test_a_long_session_meets_no_cap(start_cluster, size, max_workers):
    cluster = start_cluster("--max-job-output", "16M", "--max-state-size", "48M")
    with muster.Executor(max_workers) as pool:
        first, shared = pool.submit(bytes, 100_000), pool.put(bytes(200_000))
        inputs = (bytes(size) for _ in range((60 << 20) // size))
        assert all(len(echo) == size for echo in pool.imap(lambda data: data, inputs))
        assert pool.submit(lambda a, b: len(a + b), first, shared).result() == 300_000
        del first, shared
    assert len(cluster.json("status")) == 1


def test_results_that_are_kept_meet_no_cap_on_a_job(start_cluster):
    start_cluster("--max-job-output", "8M")
    with muster.Executor() as pool:
        kept = []
        for _ in range(20):
            kept.append(pool.submit(bytes, 1 << 20))
            assert len(kept[-1].result()) == 1 << 20


def test_a_session_can_have_any_number_of_different_calls(local):
    calls = [local.options(timeout=1000 + n).submit(lambda n=n: n) for n in range(1900)]
    assert local.submit(sum, calls).result() == sum(range(1900))


def test_a_restart_of_the_driver_is_invisible(cluster, caplog, capsys):
    with muster.Executor() as pool:
        shared = pool.put(bytes(100_000))
        chain = pool.submit(hold, value=0)
        started()
        for n in range(300):
            chain = pool.submit(lambda total, n, data: print(note(n)) or total + len(data), chain, n, shared)
        mapped = pool.map(abs, range(20_000))
        assert next(mapped) == 0
        for _ in range(2):
            cluster.driver.kill()
            cluster.driver.wait()
            meanwhile = pool.submit(len, bytes(100_000))
            release()
            cluster.start_driver()
            assert meanwhile.result() == 100_000
        assert chain.result() == 300 * 100_000
        assert list(mapped) == list(range(1, 20_000))
    assert notes() == [str(n) for n in range(300)]
    assert sorted(capsys.readouterr().out.split()) == sorted(notes())
    assert caplog.messages == []


def test_calls_of_a_lost_executor_run_elsewhere(start_cluster):
    cluster = start_cluster(hosts=())
    doomed = cluster.add_executor("a")
    with muster.Executor() as pool:
        call = pool.submit(hold, value=1)
        worker = started()
        cluster.add_executor("b")
        doomed.send_signal(signal.SIGINT)
        until(lambda: not is_alive(worker))
        release()
        assert call.result() == 1


CALLER = """
    import muster, support, sys
    pool = muster.Executor(2)
    large = pool.put(bytes(4 << 20)), pool.submit(bytes, 4 << 20).result()
    calls = [pool.submit(support.hold, name) for name in "abc"]
    {}
"""
WAITS = {
    "with": "with pool: calls[0].result()",
    "shutdown": "pool.shutdown()",
    "no with": "calls[0].result()",
    "exit": "",
    "finally": "try: calls[0].result()\nfinally: pool.shutdown()",
    "caught": "try: support.note('waiting'); calls[0].result()\nexcept KeyboardInterrupt: sys.exit(130)",
    "asyncio": "import asyncio\nasync def main():\n with pool: support.note('waiting'); await asyncio.wrap_future(calls[0])\nasyncio.run(main())",
    "forked": "import os, time; os.fork() or time.sleep(5) or os._exit(0); support.note('forked'); calls[0].result()",
}


def start_caller(wait):
    env = {**os.environ, "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{pathlib.Path(__file__).parent}"}
    program = textwrap.dedent(CALLER).format(WAITS[wait])
    caller = subprocess.Popen([sys.executable, "-c", "import signal; signal.signal(2, signal.default_int_handler)\n" + program], env=env, stderr=subprocess.DEVNULL)
    workers = [started("a"), started("b")]
    return caller, workers + pathlib.Path(f"/proc/{caller.pid}/task/{caller.pid}/children").read_text().split()[:1]


@pytest.mark.parametrize("wait", ["with", "shutdown", "no with", "exit", "finally", "caught", "asyncio"])
def test_ctrl_c_cancels_the_work(wait):
    caller, processes = start_caller(wait)
    until(lambda: "note" not in WAITS[wait] or notes())
    caller.send_signal(signal.SIGINT)
    caller.wait()
    assert len(processes) == 3 and not any(map(is_alive, processes))
    assert not os.path.exists("c.started")


@pytest.mark.parametrize("wait", ["no with", "forked"])
def test_a_killed_caller_leaves_no_process(wait):
    caller, processes = start_caller(wait)
    until(lambda: wait != "forked" or notes())
    caller.kill()
    caller.wait()
    until(lambda: not any(map(is_alive, processes)))


def test_a_killed_callers_job_is_cancelled(cluster):
    caller, processes = start_caller("no with")
    caller.kill()
    caller.wait()
    until(lambda: cluster.status(1)["state"] == "cancelled" and not any(map(is_alive, processes)))
    assert cluster.stored_bytes() < 1 << 20


def test_the_job_of_a_caller_whose_machine_is_lost_stops(start_cluster):
    cluster = start_cluster("--abandon-after", "500ms")
    caller, (*workers, bridge) = start_caller("no with")
    os.kill(int(bridge), signal.SIGSTOP)  # so that it cannot cancel the job
    caller.kill()
    caller.wait()
    os.kill(int(bridge), signal.SIGKILL)
    until(lambda: cluster.status(1)["state"] == "failed" and not any(map(is_alive, workers)))
    assert "its Python program was gone" in cluster.run("status", 1).stdout
    assert not os.path.exists("c.started")


def test_a_killed_muster_breaks_the_pool(local):
    call = local.submit(hold)
    worker = started()
    local._session.bridge._process.kill()
    assert isinstance(call.exception(), futures.BrokenExecutor)
    with pytest.raises(futures.BrokenExecutor):
        local.submit(abs, 1)
    until(lambda: not is_alive(worker))


def test_a_detached_job_is_read_later(cluster):
    with muster.Executor(detach=True, name="sweep") as pool:
        gate = pool.submit(hold, value=100_000)
        pool.map(bytes, [gate, 2])
        pool.submit(lambda: 1 / os.path.exists("mended"))
    assert f"muster.futures({pool.job_id})" in str(gate.exception())
    calls = muster.futures(pool.job_id)
    assert len(calls) == 4 and not calls[0].done()
    release()
    assert isinstance(calls[3].exception(), ZeroDivisionError)
    cluster.run("wait", "sweep")
    pathlib.Path("mended").touch()
    assert cluster.run("retry", "sweep").returncode == 0
    for _ in range(2):
        assert list(muster.results("sweep")) == [100_000, bytes(100_000), bytes(2), 1.0]
    with pytest.raises(RuntimeError, match="no job"):
        muster.futures(99)


def test_the_commands_show_and_steer_calls(cluster):
    def train():
        print("epoch 1")
        return hold()

    def evaluate(_):
        raise ValueError("bad model")

    with muster.Executor() as pool:
        model = pool.submit(train)
        score, unwanted = pool.submit(evaluate, model), pool.submit(note, model)
        wide = pool.options(cpus=8).submit(sorted, [])
        started()
        job = pool.job_id
        until(lambda: "python: train, evaluate, note, sorted" in cluster.run("status").stdout)
        assert "sorted" in cluster.run("why", job).stdout
        assert "evaluate" in cluster.run("status", job, "--tasks").stdout
        assert "evaluate" in cluster.run("show", job, 2).stdout
        assert cluster.run("cancel", job, "--tasks", "3,4").returncode == 0
        assert futures.wait([unwanted, wide]).not_done == set() and unwanted.cancelled()
        release()
        assert isinstance(score.exception(), ValueError)
    logs = cluster.run("logs", job)
    assert logs.stdout == "epoch 1\n" and "in evaluate\n" in logs.stderr
    assert "ValueError: bad model" in cluster.run("status", job).stdout
    assert "python: train, evaluate, note, sorted" in cluster.run("status").stdout
    rows = csv.DictReader(cluster.run("results", job, "--format", "csv").stdout.splitlines())
    assert [(row["stage"], row["state"]) for row in rows][:2] == [("train", "succeeded"), ("evaluate", "failed")]
    assert "detach=True" in cluster.run("retry", job).stderr


def test_cancelling_the_job_cancels_its_futures_and_the_pool_goes_on(cluster):
    with muster.Executor() as pool:
        call = pool.submit(hold)
        started()
        cluster.run("cancel", pool.job_id)
        with pytest.raises(futures.CancelledError):
            call.result()
        assert pool.submit(abs, -1).result() == 1


def test_a_pool_that_has_its_results_can_end_while_the_driver_is_away(cluster):
    with muster.Executor() as pool:
        call = pool.submit(abs, -1)
        futures.wait([call])
        cluster.driver.kill()
    assert call.result() == 1


def test_calls_that_are_made_in_answer_to_ctrl_c_run():
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with muster.Executor(1) as pool:
            pool.submit(note, "saved")
    assert notes() == ["saved"]


def test_the_next_job_of_a_pool_keeps_its_updates(start_cluster):
    cluster = start_cluster("--max-job-output", "1M")
    cluster.run("submit", "--name", "before", "--once", "true")
    with muster.Executor(env={"TONE": "old"}, after="before") as pool:
        first = pool.job_id
        assert pool.submit(os.getenv, "TONE").result() == "old"
        assert cluster.run("rm", "before").returncode == 0
        assert cluster.run("update", first, "-j", 1, "--priority", -5, "--env", "TONE=new").returncode == 0
        assert pool.submit(os.getenv, "TONE").result() == "new"
        until(lambda: pool.submit(bytes, 30_000).result() and pool.job_id != first)
        assert pool.submit(os.getenv, "TONE").result() == "new"
        assert "-j 1 --priority -5" in cluster.run("status", pool.job_id).stdout


def test_a_reader_gets_the_exception_that_failed_a_dependent(cluster):
    with muster.Executor(detach=True, name="broken") as pool:
        pool.submit(abs, pool.submit(abs, pool.submit(int, "x")))
    assert [type(call.exception()) for call in muster.futures("broken")] == [ValueError] * 3


def test_a_pool_that_cannot_cancel_its_job_says_so(cluster, caplog):
    pool = muster.Executor()
    pool.submit(hold)
    started()
    cluster.driver.kill()
    cluster.driver.wait()
    pool._session.abort()
    assert "`muster cancel 1`" in caplog.text
