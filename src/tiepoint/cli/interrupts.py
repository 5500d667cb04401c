"""Ending the process promptly on Ctrl-C.

Python raises KeyboardInterrupt only in the main thread and between bytecodes, and then waits for the other
threads. A kernel, the compiler or COLMAP's mapper can put that off for minutes. So the command gets a moment
to unwind, which closes its store, and then a watching thread ends the process. A store survives that as it
does a kill.
"""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import NoReturn

INTERRUPTED = 130  # as a shell reports the signal
_GRACE = 0.5  # seconds
_STDERR = 2
_SHOW_CURSOR = b"\x1b[?25h\n"


@contextlib.contextmanager
def ending_on_interrupt() -> Iterator[None]:
    """From here on, Ctrl-C ends the process with status 130, in silence and without partial files."""
    in_charge = threading.current_thread() is threading.main_thread()
    if not (in_charge and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        yield  # as in a shell's background job, which ignores the signal
        return
    ending = _Ending()
    try:
        ending.arm()
        yield
    finally:
        if ending.begun:
            ending.finish()


class _Ending:
    def __init__(self) -> None:
        self.begun = False
        self._once = threading.Lock()
        self._terminal = os.dup(_STDERR) if os.isatty(_STDERR) else None
        if os.name == "nt":  # it takes no pipe
            self._sockets = listener, bell = socket.socketpair()
            bell.setblocking(False)
            self._listen, self._bell = partial(listener.recv, 64), bell.fileno()
        else:  # a sandbox may forbid any socket
            reader, self._bell = os.pipe()
            os.set_blocking(self._bell, False)
            self._listen = partial(os.read, reader, 64)

    def arm(self) -> None:
        signal.signal(signal.SIGINT, self._begin)
        signal.set_wakeup_fd(self._bell)  # written to at once, whatever the main thread is doing
        threading.Thread(target=self._watch, name="tiepoint-interrupts", daemon=True).start()

    def finish(self, *_: object) -> NoReturn:
        self._once.acquire()  # a second thread waits here for the end
        try:
            if files := sys.modules.get("tiepoint.core.files"):  # if it is not loaded, nothing was written
                files.discard_unfinished()
            if self._terminal is not None:  # a progress bar hides the cursor
                os.write(self._terminal, _SHOW_CURSOR)
        finally:
            os._exit(INTERRUPTED)

    def _begin(self, *_: object) -> None:
        if self.begun:  # another Ctrl-C would cut the clean-up short
            return
        self.begun = True
        # Libraries turn the exception into errors of their own, which would only mislead.
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)
        # In a callback from LLVM it is dropped, and the compiler would go on with half a result.
        sys.unraisablehook = self.finish
        raise KeyboardInterrupt

    def _watch(self) -> None:
        while signal.SIGINT not in self._listen():
            pass
        time.sleep(_GRACE)
        self.finish()
