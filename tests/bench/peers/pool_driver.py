"""The standard library's ProcessPoolExecutor with two workers. It has no scheduler, no network and no futures as arguments."""

import platform
from concurrent.futures import ProcessPoolExecutor

import tasks


def main():
    with ProcessPoolExecutor(2) as pool:
        tasks.serve(platform.python_version(), pool.map, pool.submit, lambda futures: [future.result() for future in futures])


if __name__ == "__main__":
    main()
