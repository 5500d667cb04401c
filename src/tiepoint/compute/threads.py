"""The thread pool that kernels run on.

Results never depend on the number of threads: each item of work writes its own slot.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tiepoint.core.errors import check_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pool:
    def __init__(self, threads: int, initializer: Callable[[], None] | None = None) -> None:
        # The calling thread works too. A dropped executor's threads end by themselves.
        self.threads = threads
        self.helpers = ThreadPoolExecutor(max(threads - 1, 1), "tiepoint", initializer)


class _Chosen(threading.local):
    """A thread's pool. The class holds the one of the process."""

    pool = _Pool(_usable_cores())


_chosen = _Chosen()


def _restart() -> None:
    """Threads do not survive a fork."""
    vars(_chosen).clear()
    _Chosen.pool = _Pool(_Chosen.pool.threads)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart)


def set_threads(count: int | None) -> None:
    """Caps the threads that one call uses.

    Args:
        count: `None` restores the default, which is the cores that this process may use.

    Example: `tp.set_threads(1)`
    """
    count = _usable_cores() if count is None else count
    check_count("the number of threads", count)
    _Chosen.pool = _Pool(int(count))


@contextlib.contextmanager
def side_by_side(jobs: int) -> Iterator[ThreadPoolExecutor]:
    """An executor with a thread for each of so many jobs. They share the threads that the cap leaves over."""

    def adopt() -> None:
        _chosen.pool = spare

    spare = _Pool(max(thread_count() - jobs, 0) + 1, adopt)
    with spare.helpers, ThreadPoolExecutor(jobs, "tiepoint-job", adopt) as executor:
        yield executor


def thread_count() -> int:
    """How many threads one call may use."""
    return _chosen.pool.threads


def run(function: Callable[[Item], Result], items: Sequence[Item], most: int | None = None) -> list[Result]:
    """`function` of each item, in order, computed on all threads or the `most` that pay. Calls may nest."""
    pool = _chosen.pool
    extra = min(pool.threads, most or pool.threads, len(items)) - 1
    if extra <= 0:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    indices, lock = iter(range(len(items))), threading.Lock()

    def work() -> None:
        while not errors:
            with lock:
                index = next(indices, None)
            if index is None:
                return
            try:
                results[index] = function(items[index])
            except BaseException as error:
                errors[index] = error

    helpers = [pool.helpers.submit(work) for _ in range(extra)]
    work()
    for helper in helpers:
        # Waiting only for helpers that have started is what keeps nested calls from deadlocking.
        if not helper.cancel():
            helper.result()
    # A cancelled helper stays in the pool's queue until a thread is free, and must keep nothing alive.
    done, results, items, function = results, [], (), _nothing
    if errors:
        raise errors[min(errors)]
    return done


def _nothing(_item: Any) -> Any:
    return None


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Start and stop of consecutive runs of `size` that cover `count` items."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def shares(count: int, most: int) -> list[tuple[int, int]]:
    """`spans` of at most `most` items, as many for each thread. Results must not depend on the cuts."""
    pieces = -(-count // (most * thread_count())) * thread_count()
    return spans(count, -(-count // pieces)) if count else []
