"""Where jobs run. A job is a pure function of its argument, so it may run anywhere, or twice."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from itertools import chain, islice
from typing import Any, Protocol

from tiepoint.compute import threads

_MOST_AT_ONCE = 8  # each may hold a large image. Further threads help within the jobs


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
        first = list(islice(remaining, min(threads.thread_count(), _MOST_AT_ONCE)))
        count = max(len(first), 1)
        with threads.side_by_side(count) as pool:
            started = (pool.submit(function, job) for job in chain(first, remaining))
            running = set(islice(started, count + 1))  # one waits, so that no thread idles during `finish`
            while running:
                ended, running = wait(running, return_when=FIRST_COMPLETED)
                for future in ended:
                    finish(future.result())
                running.update(islice(started, len(ended)))


@contextlib.contextmanager
def open_executor(cluster: str | None) -> Iterator[Executor]:
    """The Dask scheduler at an address, or else this process."""
    if cluster is None:
        yield Local()
        return
    from tiepoint.tasks.collection.cluster import connected

    with connected(cluster) as executor:
        yield executor
