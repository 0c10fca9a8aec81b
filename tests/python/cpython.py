"""Runs one suite of the executor tests in this Python's own test package against muster.Executor."""

import importlib
import multiprocessing
import os
import pickle
import re
import sys
import unittest

import muster
from test import test_concurrent_futures as package
from test.support.script_helper import assert_python_ok

PRIVATE = "it reads private members of ProcessPoolExecutor"
INHERITED = "it passes a multiprocessing object, which only a child of the caller can use"
CANNOT_APPLY = {
    "test_context_manager_shutdown": PRIVATE,
    "test_del_shutdown": PRIVATE,
    "test_shutdown_no_wait": PRIVATE,
    "test_shutdown_deadlock_pickle": PRIVATE,
    "test_idle_process_reuse_one": PRIVATE,
    "test_idle_process_reuse_multiple": PRIVATE,
    "test_max_tasks_per_child": PRIVATE,
    "test_max_tasks_per_child_defaults_to_spawn_context": PRIVATE,
    "test_traceback": "it wants the private class of ProcessPoolExecutor's tracebacks",
    "test_killed_child": "it wants a crash to break the whole pool",
    "test_processes_terminate": INHERITED,
    "test_saturation": INHERITED,
    "test_ressources_gced_in_workers": INHERITED,
}

SUITES = {
    "test_process_pool": "ProcessPoolExecutorTest",
    "test_shutdown": "ProcessPoolShutdownTest",
    "test_wait": "WaitTests",
    "test_as_completed": "AsCompletedTests",
    "test_init": "InitializerMixin",
    "test_deadlock": "ExecutorDeadlockTest",
}


def module(name):
    """Before Python 3.11.6 all the tests are in one module."""
    return importlib.import_module(f"{package.__name__}.{name}") if hasattr(package, "__path__") else package


class Pool(muster.Executor):
    def __init__(self, *args, mp_context=None, **kwargs):
        super().__init__(*args, **kwargs)


class PrimedPool(Pool):
    """test_cancel_futures takes for granted that a call starts before a shutdown can cancel it."""

    first = None

    def submit(self, *args):
        future = super().submit(*args)
        self.first = self.first or future
        return future

    def shutdown(self, wait=True, *, cancel_futures=False):
        while cancel_futures and not (self.first.running() or self.first.done()):
            pass
        super().shutdown(wait, cancel_futures=cancel_futures)


class WithMuster(module("util").ExecutorMixin):
    executor_type = Pool

    def setUp(self):
        if self._testMethodName == "test_cancel_futures":
            self.executor_type = PrimedPool
        super().setUp()

    def get_context(self):
        return multiprocessing.get_context("spawn")


def run_with_muster(flag, program):
    return assert_python_ok(flag, program.replace("from concurrent.futures import Pool", "from muster import Executor as Pool"), **os.environ)


def load(name):
    tests = module(name)
    tests.assert_python_ok = run_with_muster
    # Where the standard pool breaks as a whole, muster fails only the call, with the error that it has met.
    tests.BrokenProcessPool = muster.TaskError, SystemExit, pickle.UnpicklingError
    mixin = getattr(tests, SUITES[name])
    skipped = {test: unittest.skip(reason)(lambda self: None) for test, reason in CANNOT_APPLY.items() if hasattr(mixin, test)}
    case = type(re.sub("ProcessPool|Mixin", "", mixin.__name__), (mixin, WithMuster, module("util").BaseTestCase), skipped)
    return unittest.defaultTestLoader.loadTestsFromTestCase(case)


if __name__ == "__main__":
    result = unittest.TextTestRunner(verbosity=2).run(load(sys.argv[1]))
    sys.exit(not result.wasSuccessful() or result.testsRun == len(result.skipped))
