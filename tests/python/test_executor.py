"""The interface, which needs only the standard library."""

import asyncio
import dataclasses
import functools
import itertools
import os
import sys
import threading
import traceback
from concurrent import futures

import muster
import pytest
from support import hold, note, notes, release, started, until


def test_map_gives_results_in_order(pool):
    offset = 7
    assert list(pool.map(lambda x, y: x * y + offset, range(3000), itertools.count(2))) == [x * (x + 2) + 7 for x in range(3000)]
    assert list(pool.map(abs, [])) == []


def test_futures_are_arguments_at_any_depth(pool):
    one, two = pool.submit(int, "1"), pool.submit(int, "10", base=2)
    nested = pool.submit(lambda *args, **kwargs: (args, kwargs), one, [two, (one, {"k": two})], last=two)
    assert nested.result() == ((1, [2, (1, {"k": 2})]), {"last": 2})
    assert pool.submit(sum, [pool.submit(abs, -n) for n in range(5000)]).result() == sum(range(5000))
    assert list(pool.map(functools.partial(pow, two), [one, 3])) == [2, 8]


def test_futures_pass_between_jobs_and_pools(pool):
    small, large = pool.submit(hold, value=3), pool.submit(bytes, 100_000)
    other_job = pool.options(priority=5).submit(lambda a, b: a + len(b), small, large)
    never = pool.options(priority=5).submit(note, small)
    failing = pool.options(priority=5).submit(abs, pool.submit(int, "x"))
    assert never.cancel()
    release()
    with muster.Executor(1) as other_pool:
        assert other_pool.submit(lambda a, b: a + len(b), other_job, large).result() == 200_003
    assert isinstance(failing.exception(), ValueError)
    assert notes() == []


def test_a_function_is_pickled_anew_at_each_submit(local):
    notebook = {"__name__": "__main__"}
    exec("factor = 2\ndef scale(x): return factor * x", notebook)  # noqa: S102 - as a notebook does
    first = local.submit(notebook["scale"], 1)
    notebook["factor"] = 3
    assert (first.result(), local.submit(notebook["scale"], 1).result()) == (2, 3)


def test_state_does_not_pass_between_calls_of_a_callable_object(local):
    class Counter:
        count = 0

        def __call__(self, _):
            self.count += 1
            return self.count

    assert set(local.map(Counter(), range(200))) == {1}


class Picky(Exception):
    def __init__(self, code, *, detail):
        super().__init__(f"code {code}")
        self.detail, self.lock = detail, threading.Lock()


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int


def throw(error):
    raise error()


@pytest.mark.parametrize("make", [lambda: KeyError("k"), lambda: Picky(4, detail="d"), lambda: Frozen(3), lambda: SystemExit(2), lambda: ValueError("x" * 100_000)])
def test_an_exception_keeps_its_type_and_fails_its_dependents(local, make):
    failed = local.submit(throw, make)
    dependent = local.submit(note, [local.submit(note, failed)])
    error = failed.exception()
    assert type(error) is type(make()) and str(error) == str(make())
    assert getattr(error, "detail", None) == getattr(make(), "detail", None)
    assert "in throw\n" in "".join(traceback.format_exception(error))
    assert dependent.exception() is error
    assert notes() == []


def test_what_cannot_be_pickled_fails_only_its_call(local):
    assert isinstance(local.submit(id, threading.Lock()).exception(), TypeError)
    assert isinstance(local.submit(threading.Lock).exception(), TypeError)
    results = local.map(str, [1, threading.Lock()])
    assert next(results) == "1"
    with pytest.raises(TypeError):
        next(results)


def test_cancel_is_true_only_for_a_call_that_never_starts(pool):
    running = [pool.submit(hold, name) for name in "ab"]
    started("a"), started("b")
    waiting = [pool.submit(note, n) for n in range(30)]
    dependent = pool.submit(note, waiting[0])
    assert running[0].running() and not waiting[0].running()
    assert not running[0].cancel()
    assert all(future.cancel() and future.cancel() and future.cancelled() for future in waiting[::2])
    assert futures.wait(waiting[::2], timeout=0).not_done == set()
    release("a"), release("b")
    assert [future.result() for future in waiting[1::2]] == list(range(1, 30, 2))
    assert isinstance(dependent.exception(), futures.CancelledError)
    assert sorted(map(int, notes())) == list(range(1, 30, 2))


def test_cancel_races_with_short_calls(pool):
    calls = [pool.submit(note, n) for n in range(3000)]
    calls[500].result()
    cancelled = {n for n in range(501, 3000, 41) if calls[n].cancel()}
    futures.wait(calls)
    assert sorted(map(int, notes())) == sorted(set(range(3000)) - cancelled)


def test_callbacks_may_use_the_pool(local):
    done = futures.Future()
    blocker = local.submit(hold)
    victim = local.submit(note, blocker)
    large = local.submit(bytes, 1 << 20)
    local.submit(abs, -1).add_done_callback(lambda f: done.set_result((victim.cancel(), local.submit(abs, f))))
    cancelled, second = done.result()
    release()
    assert (cancelled, second.result(), len(large.result())) == (True, 1, 1 << 20)


def test_timeouts_end_only_the_wait(local):
    future = local.submit(hold, value=5)
    with pytest.raises(futures.TimeoutError):
        future.result(0.01)
    with pytest.raises(futures.TimeoutError):
        next(local.map(abs, [future], timeout=0.01))
    release()
    assert next(futures.as_completed([future])).result() == 5


def test_asyncio(local):
    async def main():
        loop = asyncio.get_running_loop()
        return await asyncio.gather(*(loop.run_in_executor(local, bytes, size) for size in (1, 1 << 20)))

    assert [len(value) for value in asyncio.run(main())] == [1, 1 << 20]


def test_imap_takes_an_endless_source_only_as_results_are_read(pool):
    source = itertools.count()
    assert list(itertools.islice(pool.imap(abs, source, buffersize=10), 100)) == list(range(100))
    assert next(source) <= 110
    source = itertools.count()
    assert sum(map(len, itertools.islice(pool.imap(lambda _: bytes(4 << 20), source), 40))) == 160 << 20
    assert next(source) <= 40 + 20


def test_imap_can_yield_in_the_order_of_ending(local):
    results = local.imap(lambda n: hold(value=n) if n == 0 else n, range(3), ordered=False)
    assert [next(results), next(results)] == [1, 2]
    release()
    assert list(results) == [0]


def test_leaving_a_map_cancels_the_rest():
    with muster.Executor(1) as pool:
        results = pool.map(lambda n: 1 / n if n == 0 else hold() if n == 1 else note(n), range(50))
        last = pool.submit(abs, 0)
        with pytest.raises(ZeroDivisionError):
            list(results)
        assert last.cancel()  # the driver takes changes in turn
        until(lambda: len(pool._session._unfinished()) <= 1)
        release()
    assert notes() == []


def test_progress(local, capsys):
    assert sum(local.map(abs, range(10), progress=True)) == 45
    assert "abs [########################] 10/10" in capsys.readouterr().err


def test_printed_text_reaches_the_caller_once_and_while_the_call_runs(pool, capsys):
    def chatty():
        print("early é")
        os.system("echo child >&2")
        hold()
        print("x" * 100_000, end="")
        raise OSError

    future, seen = pool.submit(chatty), []
    until(lambda: seen.append(capsys.readouterr()) or "early" in "".join(out for out, _ in seen))
    release()
    assert isinstance(future.exception(), OSError)
    seen.append(capsys.readouterr())
    assert ["".join(stream) for stream in zip(*seen)] == ["early é\n" + "x" * 100_000, "child\n"]


def test_large_results_outlast_the_pool(pool):
    taken = pool.submit(bytes, 1 << 20)
    last = pool.submit(lambda data: data + b"x", taken)
    mapped = pool.map(bytes, [100_000] * 3)
    pool.shutdown()
    assert (len(last.result()), len(taken.result()), [*map(len, mapped)]) == ((1 << 20) + 1, 1 << 20, [100_000] * 3)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, 1)


def test_options_are_checked_at_once(local):
    with pytest.raises(TypeError, match="did you mean 'gpus'"):
        local.options(num_gpus=1)
    with pytest.raises(ValueError, match="mem cannot be .lots.: use a size"):
        local.options(mem="lots")
    with pytest.raises(ValueError, match="add a unit"):
        local.options(mem=4)
    with pytest.raises(muster.TaskError, match="cpus"):
        local.options(cpus=64).submit(abs, 1).result()


def test_retries(local):
    def flaky():
        return 1 / (muster.current_task().attempt // 3)

    assert isinstance(local.options(retries=2).submit(flaky).exception(), ZeroDivisionError)
    assert local.options(retries=3).submit(flaky).result() == 1


def test_a_folder_that_is_added_to_sys_path_later_is_used(local, tmp_path, monkeypatch):
    local.submit(abs, 1).result()
    (tmp_path / "later").mkdir()
    (tmp_path / "later/late_module.py").write_text("def answer(): return 42")
    monkeypatch.syspath_prepend(tmp_path / "later")
    assert local.submit(__import__("late_module").answer).result() == 42
    del sys.modules["late_module"]


def test_no_driver_is_an_error_at_once(cluster):
    cluster.driver.kill()
    cluster.driver.wait()
    with pytest.raises(ConnectionError, match=cluster.address):
        muster.Executor()


def test_calls_see_the_globals_that_an_initializer_has_set():
    script = {"__name__": "__main__"}
    exec(SCRIPT, script)  # noqa: S102 - as a script does
    with muster.Executor(2, initializer=script["init"], initargs=[10]) as pool:
        assert list(pool.map(script["scale"], [1, 2])) == [(10, "filled"), (20, "filled")]
        assert pool.submit(script["fib"], 80).result() == 23416728348467685


SCRIPT = """
import functools
factor, cache = 1, {}
def init(n):
    global factor, fresh
    factor, fresh, cache["key"] = n, 0, "filled"
def scale(x): return x * factor + fresh, cache["key"]
@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
"""


def test_a_class_is_as_it_was_at_submit_there_and_stays_as_it_is_here():
    class Config:
        rate = 0

    def read():
        return Config.rate

    with muster.Executor(1) as pool:
        for Config.rate in 1, 2, 1, 2, 1:
            assert pool.submit(read).result() == Config.rate
        instance = pool.submit(lambda _: Config(), pool.submit(hold))
        Config.rate = 5
        release()
        assert type(instance.result()) is Config and Config.rate == 5


@pytest.mark.parametrize("priority", [None, 3])
def test_a_failure_passes_along_a_long_chain(local, priority):
    chain = [local.options(priority=priority).submit(lambda: hold() or throw(lambda: ValueError("x" * 100_000)))]
    for _ in range(1500):
        chain.append(local.submit(abs, chain[-1]))
    release()
    local.shutdown()
    assert {type(call.exception(0)) for call in chain} == {ValueError}


def test_an_error_of_imaps_source_comes_after_the_results_before_it(local):
    results = local.imap(abs, (10 // n for n in (2, 1, 0)))
    assert [next(results), next(results)] == [5, 10]
    with pytest.raises(ZeroDivisionError):
        next(results)
