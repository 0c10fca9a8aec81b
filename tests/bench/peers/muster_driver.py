"""muster's Python package: a real driver, with its store and mutual TLS, and two one-slot executors."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import threading
import time

import muster
import tasks


@contextlib.contextmanager
def started(*args, **options):
    process = subprocess.Popen(["muster", *args], **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def main():
    secret = os.path.abspath("state/secret")
    with contextlib.ExitStack() as stack:
        driver = stack.enter_context(started("driver", "--listen", "127.0.0.1:0", "--state", "state", stderr=subprocess.PIPE, text=True))
        address = re.search(r"listening on ([^;]+);", driver.stderr.readline())[1]
        threading.Thread(target=shutil.copyfileobj, args=(driver.stderr, sys.stderr), daemon=True).start()
        for _ in range(2):
            stack.enter_context(started("executor", "--driver", address, "--secret-file", secret, "--cpus", "1"))
        pool = stack.enter_context(muster.Executor(driver=address, secret_file=secret))
        while pool._max_workers < 2:
            time.sleep(0.001)
        tasks.serve("checkout", pool.map, pool.submit, lambda futures: [future.result() for future in futures])


if __name__ == "__main__":
    main()
