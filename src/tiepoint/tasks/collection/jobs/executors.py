"""Executors of jobs. A job is a pure function of its argument, so it may run anywhere, or twice."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, wait
from itertools import chain, islice
from typing import Any, Protocol, TypeAlias

from tiepoint.compute import threads

Function: TypeAlias = Callable[[Any], list[Any]]  # from a job to its results
Finish: TypeAlias = Callable[[list[Any]], None]

_MOST_AT_ONCE = 8  # each may hold a large image. Further threads help within the jobs


class Executor(Protocol):
    """Runs jobs."""

    def run(self, function: Function, jobs: Iterable[Any], finish: Finish) -> None:
        """Hands the results of the jobs to `finish`, in any order, and perhaps those of several at once.

        Jobs are drawn only as workers come free. Drawing and finishing happen on the caller's thread.
        """


class ThreadExecutor:
    """An `Executor` on this process's threads."""

    def run(self, function: Function, jobs: Iterable[Any], finish: Finish) -> None:
        """Runs jobs side by side. Whole jobs share out better than their parts, so get the threads first."""
        remaining = iter(jobs)
        first = list(islice(remaining, min(threads.thread_count(), _MOST_AT_ONCE)))
        count = max(len(first), 1)
        with threads.side_by_side(count) as pool:
            started = (pool.submit(function, job) for job in chain(first, remaining))
            running = set(islice(started, count + 1))  # one waits, so that no thread idles during `finish`
            while running:
                ended, running = wait(running, return_when=FIRST_COMPLETED)
                # Together, since `finish` waits for the disk, which could otherwise set the pace.
                finish([result for future in ended for result in future.result()])
                running.update(islice(started, len(ended)))
