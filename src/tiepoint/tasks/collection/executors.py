"""Where jobs run. A job is a pure function of its argument, so it may run anywhere, or twice."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from tiepoint.compute import threads

_MOST_AT_ONCE = 8  # each may hold a large image. Further threads help within the jobs


class Executor(Protocol):
    """Runs jobs."""

    def run(self, function: Callable[[Any], Any], jobs: Iterable[Any], finish: Callable[[Any], None]) -> None:
        """Hands `function` of each job to `finish`, in any order.

        Jobs are drawn only as workers come free, and drawing and finishing never overlap.
        """


class Local:
    """This process's threads."""

    def __init__(self, most_at_once: int = _MOST_AT_ONCE) -> None:
        self._most_at_once = most_at_once

    def run(self, function: Callable[[Any], Any], jobs: Iterable[Any], finish: Callable[[Any], None]) -> None:
        """As `Executor.run`."""
        remaining, lock, ended = iter(jobs), threading.Lock(), threading.Event()

        def draw() -> Any:
            with lock:
                return None if ended.is_set() else next(remaining, None)

        def work(_: int) -> None:
            try:
                for result in map(function, iter(draw, None)):
                    with lock:
                        finish(result)
            finally:  # after an error, the others finish what they have and stop
                ended.set()

        threads.run(work, range(min(threads.thread_count(), self._most_at_once)))


@contextlib.contextmanager
def open_executor(cluster: str | None, device: str) -> Iterator[Executor]:
    """The Dask scheduler at an address, or else this process."""
    if cluster is None:
        yield Local() if device == "cpu" else Local(2)  # one feeds the card while one does the CPU's part
        return
    from tiepoint.tasks.collection.cluster import connected

    with connected(cluster) as executor:
        yield executor
