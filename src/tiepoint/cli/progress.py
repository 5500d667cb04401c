"""Progress on standard error: a bar on a terminal, and now and then a line in a log."""

import contextlib
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

_LOG_SECONDS = 10.0


@contextlib.contextmanager
def shown() -> Iterator[Callable[[str, int, int], None]]:
    """A function of a stage's name, how many of its items are done, and how many it has."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True, markup=False)  # a stage may bear the name of a user's file
    columns = TextColumn("{task.description:15}", markup=False), BarColumn(), "{task.fields[state]}"
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=None, state="")
        began = logged = time.monotonic()

        def show(stage: str, done: int, total: int) -> None:
            nonlocal began, logged
            now = time.monotonic()
            if not done:
                began = logged = now
            state = _state(done, total, now - began)
            bar.update(task, description=stage, completed=done, total=total, state=state)
            if done == total or (not console.is_terminal and now - logged > _LOG_SECONDS):
                console.print(f"{stage:15} {state}", highlight=False, soft_wrap=True)
                logged = now

        yield show


def _state(done: int, total: int, seconds: float) -> str:
    if not (done and seconds):
        return f"{done:,} of {total:,}"
    if done == total:
        return f"{total:,} in {seconds:,.1f} s, {done / seconds:,.1f}/s"
    left = timedelta(seconds=round(seconds * (total - done) / done))
    return f"{done:,} of {total:,}, {done / seconds:,.1f}/s, {left} left"
