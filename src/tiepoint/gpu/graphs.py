"""CUDA graphs: some forty launches, recorded once and then replayed as one."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch


class Graph:
    """A recorded call. It reads the same tensors at every replay, and overwrites its earlier result.

    Attributes:
        bytes: the memory that it holds on to.
    """

    def __init__(self, function: Callable[[], Any]) -> None:
        self._graph = torch.cuda.CUDAGraph()
        # Other threads may decode into pinned memory meanwhile.
        with torch.cuda.graph(self._graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
            before = torch.cuda.memory_reserved()
            self._result = function()
            self.bytes = torch.cuda.memory_reserved() - before

    def __call__(self) -> Any:
        self._graph.replay()
        return self._result


class Branches:
    """Work that a graph may run beside what follows it. Outside a recording it runs in turn."""

    def __init__(self, device: torch.device) -> None:
        self._recording = device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        self._open: list[tuple[torch.cuda.Stream, object]] = []

    @contextlib.contextmanager
    def fork(self, inputs: object) -> Iterator[None]:
        """Starts a branch, and keeps the memory of its inputs from being used again."""
        if not self._recording:
            yield
            return
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        self._open.append((stream, inputs))
        with torch.cuda.stream(stream):
            yield

    def join(self) -> None:
        """Makes what follows wait for every branch."""
        for stream, _ in self._open:
            torch.cuda.current_stream().wait_stream(stream)
        self._open.clear()
