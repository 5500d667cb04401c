"""Running PyTorch inside a caller's program, which may use it too. It is imported only when it is needed."""

import contextlib
import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tiepoint.compute import threads
from tiepoint.compute.threads import Item, Result
from tiepoint.core.errors import TiepointError

_MOST_AT_ONCE = 8  # passes of a network; each holds its own maps

_lock = threading.Lock()
_local = threading.local()
_owed: dict[int, int] = {}  # PyTorch's thread count, for each thread that is inside `inference`


def require_torch(user: str) -> None:
    """Says what to install if PyTorch is missing."""
    try:
        importlib.import_module("torch")
    except ImportError as error:
        raise TiepointError(f"{user} needs PyTorch: pip install 'tiepoint[torch]'") from error


@contextlib.contextmanager
def torch_threads() -> Iterator[Any]:
    """PyTorch for training, within the cap of `set_threads`."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(min(before, threads.thread_count()))
    try:
        yield torch
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def inference() -> Iterator[Any]:
    """PyTorch with no gradients, on this thread alone: its sums come out differently on several."""
    import torch

    with _one_thread(torch), torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield torch


def infer_each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`threads.run` under `inference`. The items must not depend on the number of threads."""

    def one(item: Item) -> Result:
        with inference():
            return function(item)

    with inference():
        rounds = threads.spans(len(items), _MOST_AT_ONCE)
        return [result for start, stop in rounds for result in threads.run(one, items[start:stop])]


@contextlib.contextmanager
def _one_thread(torch: Any) -> Iterator[None]:
    if (thread := threading.get_ident()) in _owed:
        yield
        return
    with _lock:
        count = torch.get_num_threads()
        # Each thread has its own count, but a new one starts from the last that any set, which may be our 1.
        if count == 1 and not hasattr(_local, "seen"):
            count = max(_owed.values(), default=1)
        _owed[thread], _local.seen = count, True
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            torch.set_num_threads(_owed.pop(thread))
