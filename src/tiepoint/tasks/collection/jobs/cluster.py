"""Jobs on a Dask cluster. The scheduler gives a lost worker's jobs to another."""

import contextlib
import os
import queue
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any

from tiepoint.compute import threads
from tiepoint.core.errors import TiepointError
from tiepoint.tasks.collection.jobs.executors import Finish, Function

_JOBS_PER_THREAD = 2  # one to work on and one on its way
_CONNECT_SECONDS = 10
_QUIET_SECONDS = 5  # between looks at the number of workers
_DESERTED_SECONDS = 120
_KEPT = "finished work is kept, so run again to resume"


class DaskExecutor:
    """An `Executor` over a `distributed.Client`."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def run(self, function: Function, jobs: Iterable[Any], finish: Finish) -> None:
        """Runs jobs on the workers, as `Executor.run` describes."""
        remaining, deserted = iter(jobs), 0
        running: set[Any] = set()
        ended: queue.SimpleQueue = queue.SimpleQueue()
        while deserted < _DESERTED_SECONDS:
            with self._blamed():
                slots = sum(self._client.nthreads().values())
                for job in islice(remaining, max(_JOBS_PER_THREAD * max(slots, 1) - len(running), 0)):
                    key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
                    running.add(future := self._client.submit(_OpaqueJob(function, job), key=key))
                    future.add_done_callback(ended.put)
                if not running:
                    return
                try:
                    future = ended.get(timeout=_QUIET_SECONDS)
                except queue.Empty:
                    deserted = 0 if slots else deserted + _QUIET_SECONDS
                    continue
                try:
                    result = future.result(_DESERTED_SECONDS)
                except TimeoutError:  # it was lost with its worker, and no other has come
                    break
            running.remove(future)
            finish(result)
        raise TiepointError(f"the cluster has had no workers for {_DESERTED_SECONDS} s; {_KEPT}")

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        import distributed

        try:
            yield
        except distributed.KilledWorker as error:
            raise TiepointError(f"one job ended several workers, which may lack memory; {_KEPT}") from error
        except Exception as error:
            if isinstance(error, (OSError, CancelledError)) or self._client.status != "running":
                raise TiepointError(f"the connection to the cluster was lost; {_KEPT}") from error
            raise


class _OpaqueJob:
    """A job that Dask passes on whole, where it would search arguments for tasks and rebuild them."""

    def __init__(self, function: Function, job: Any) -> None:
        self.function, self.job, self.origin = function, job, os.getpid()

    def __call__(self) -> Any:
        if os.getpid() != self.origin and threads.thread_count() > 1:
            threads.set_threads(1)  # Dask already runs a job for each core
        return self.function(self.job)


@contextlib.contextmanager
def connected(address: str) -> Iterator[DaskExecutor]:
    """The cluster whose scheduler listens at `address`."""
    if not isinstance(address, str) or not address.strip():  # Dask would start a cluster of its own
        raise TiepointError(
            f"cluster must be a scheduler's address, such as tcp://host:8786, not {address!r}"
        )
    try:
        import dask.config
        import distributed
    except ImportError:
        raise TiepointError("a cluster needs an extra: pip install 'tiepoint[cluster]'") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise TiepointError(f"cannot reach a Dask scheduler at {address!r}: {error}") from error
    # Jobs carry their features, so that workers need no access to the store.
    with (
        contextlib.closing(client),
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}),
    ):
        yield DaskExecutor(client)
