"""Where jobs run. A job is a pure function of its argument, so it may run anywhere, or twice."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any, Protocol

from tiepoint.compute import threads

_MOST_AT_ONCE = 8  # each may hold a large image. Further threads help within the jobs
_sharing = threading.RLock()  # held while a run has divided up the threads


class Executor(Protocol):
    """Runs jobs."""

    def run(self, function: Callable[[Any], Any], jobs: Iterable[Any], finish: Callable[[Any], None]) -> None:
        """Hands `function` of each job to `finish`, in any order.

        Jobs are drawn only as workers come free. Drawing and finishing happen on the caller's thread.
        """


class Local:
    """This process's threads."""

    def run(self, function: Callable[[Any], Any], jobs: Iterable[Any], finish: Callable[[Any], None]) -> None:
        """As `Executor.run`. Whole jobs share out better than their parts, so they get the threads first."""
        remaining = iter(jobs)
        with _sharing:
            allowed = threads.thread_count()
            first = list(islice(remaining, min(allowed, _MOST_AT_ONCE)))
            count = max(len(first), 1)
            threads.set_threads(allowed - count + 1)
            try:
                with ThreadPoolExecutor(count, "tiepoint-job") as pool:
                    running = _started(pool, function, first, count)
                    while running := running | _started(pool, function, remaining, count + 1 - len(running)):
                        ended, running = wait(running, return_when=FIRST_COMPLETED)
                        for future in ended:
                            finish(future.result())
            finally:
                threads.set_threads(allowed)


def _started(
    pool: ThreadPoolExecutor, function: Callable[[Any], Any], jobs: Iterable[Any], most: int
) -> set[Future]:
    return {pool.submit(function, job) for job in islice(jobs, most)}


@contextlib.contextmanager
def open_executor(cluster: str | None) -> Iterator[Executor]:
    """The Dask scheduler at an address, or else this process."""
    if cluster is None:
        yield Local()
        return
    from tiepoint.tasks.collection.cluster import connected

    with connected(cluster) as executor:
        yield executor
