"""Keeps a signal from making a reported call fail.

A signal that comes before we have heard of a call ends it with EINTR, which no program expects of `mkdir` or `rename`.
So a thread that sets a repeating timer, or a handler that does not restart calls, is traced, only to have the kernel
make the call again after the handler.
"""

import contextlib
import ctypes
import os
import signal
import threading

from harness.sandbox.seccomp import CALL_NAMES, X86_64

_PEEK, _POKE, _CONTINUE, _DETACH, _SEIZE, _LISTEN = 3, 6, 7, 17, 0x4206, 0x4208
_TELL_OF_EXEC, _EXEC = 0x10, 4
_RESULT, _CALL = 80, 120  # offsets among the registers
_RESTART_IF_ASKED, _RESTART_ALWAYS = -512, -513
_ANY_THREAD = 0x40000000

_ptrace = ctypes.PyDLL(None)["ptrace"]
_ptrace.argtypes, _ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


def restart_calls_of(thread: int) -> None:
    """Until it ends or starts another program. One that has a debugger, or that we trace already, stays as it is."""
    seized = threading.Event()
    threading.Thread(target=_trace, args=(thread, seized), name="sandbox restarts", daemon=True).start()
    seized.wait()


def _trace(thread: int, seized: threading.Event) -> None:
    failed = _ptrace(_SEIZE, thread, 0, _TELL_OF_EXEC)
    seized.set()
    with contextlib.suppress(ChildProcessError):
        while not failed and os.WIFSTOPPED(status := os.waitpid(thread, _ANY_THREAD)[1]):
            if status >> 16 == _EXEC:  # its handlers are gone, and the next program may want a tracer of its own
                _ptrace(_DETACH, thread, 0, 0)
                return
            name = CALL_NAMES.get((X86_64, _ptrace(_PEEK, thread, _CALL, 0)), "connect")  # which may really wait
            if name != "connect" and _ptrace(_PEEK, thread, _RESULT, 0) == _RESTART_IF_ASKED:
                _ptrace(_POKE, thread, _RESULT, _RESTART_ALWAYS)
            if not status >> 16:
                _ptrace(_CONTINUE, thread, 0, os.WSTOPSIG(status))
            else:  # job control has stopped it, or let it go on
                _ptrace(_CONTINUE if os.WSTOPSIG(status) == signal.SIGTRAP else _LISTEN, thread, 0, 0)
