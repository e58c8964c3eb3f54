"""Runs inside the Linux sandbox for as long as it stands, and starts each command there.

It is a script, and imports only what loads at once. A request is one byte on the control socket, with descriptors.
The first of those is a socket of the request's own, for the rest of it and for the answers.
"""

import _socket
import ctypes
import fcntl
import marshal
import os
import select
import signal
import struct
import sys

COMMAND, IPV4_SOCKET, IPV6_SOCKET = b"c", b"4", b"6"
DONE = b"."

_MOST_DESCRIPTORS = 16
_SET_DUMPABLE, _SET_NAME = 4, 15
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_IGNORED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE)
_ARGUMENTS_FIELD = 45  # of /proc/self/stat, counted from the end of the name


def serve(control: _socket.socket, libc: ctypes.CDLL, seccomp_call: int) -> None:
    """Until the control socket has closed and the last command has ended."""
    waiting: dict[int, int] = {}  # a command's process -> where its exit status goes
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    sources, is_open = select.poll(), True  # `select` fails on a descriptor past 1,023
    for descriptor in (woken, control.fileno()):
        sources.register(descriptor, select.POLLIN)
    control.send(b"ready")
    while is_open or waiting:
        if woken in dict(sources.poll()):
            os.read(woken, 4096)
            _report_exits(waiting)
            continue
        kind, attached, _, _ = control.recvmsg(1, _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS))
        if not kind:
            sources.unregister(control)
            is_open = False
            continue
        answer, *given = memoryview(attached[0][2]).cast("i")
        os.set_inheritable(answer, False)
        if kind == COMMAND:
            if not (pid := os.fork()):
                _become_command(answer, given, libc, seccomp_call)
            waiting[pid] = answer
        else:
            given = [answer, *_give_socket(answer, _socket.AF_INET if kind == IPV4_SOCKET else _socket.AF_INET6)]
        for descriptor in given:
            os.close(descriptor)


def _report_exits(waiting: dict[int, int]) -> None:
    while waiting and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        answer = waiting.pop(ended[0])
        _send(answer, struct.pack("i", os.waitstatus_to_exitcode(ended[1])), [])
        os.close(answer)


def _give_socket(answer: int, family: int) -> list[int]:
    """A socket stays in the network where it was made, whoever uses it."""
    try:
        made = [_socket.socket(family).detach()]
    except OSError:
        return []
    _send(answer, DONE, made)
    return made


def _send(answer: int, data: bytes, descriptors: list[int]) -> None:
    channel = _socket.socket(fileno=answer)
    attached = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", each)) for each in descriptors]
    try:
        channel.sendmsg([data], attached)
    except OSError:
        return  # nobody waits for it any more
    finally:
        channel.detach()


def _become_command(answer: int, given: list[int], libc: ctypes.CDLL, seccomp_call: int) -> None:
    try:
        argv, cwd, env, numbers, program, reports = marshal.loads(b"".join(iter(lambda: os.read(answer, 1 << 16), b"")))
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (*_IGNORED, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        moved = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, max(numbers) + 1) for each in (answer, *given)]
        for descriptor in given:
            os.close(descriptor)
        for descriptor, number in zip(moved[1:], numbers, strict=True):
            os.dup2(descriptor, number)
        _send(moved[0], DONE, _install(program, reports, libc, seccomp_call))
        os.chdir(cwd)
        os.execve(argv[0], argv, env)
    except BaseException as error:
        os.write(2, f"The sandbox could not start the command: {error}\n".encode(errors="replace"))
    os._exit(126)


def _install(program: bytes, reports: bool, libc: ctypes.CDLL, seccomp_call: int) -> list[int]:
    """Returns the descriptor on which the filter reports, if it does."""
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER) if reports else (0,):  # the first needs Linux 5.19
        if (listener := libc.syscall(seccomp_call, _SET_FILTER, flags, header)) >= 0:
            return [int(listener)] if reports else []
    raise OSError(f"seccomp: {os.strerror(ctypes.get_errno())}")


def _keep_out_of_reach(libc: ctypes.CDLL) -> None:
    """Commands cannot trace it, and `pkill -f python` does not find it."""
    with open("/proc/self/stat", "rb") as status:
        start, end = map(int, status.read().rpartition(b")")[2].split()[_ARGUMENTS_FIELD : _ARGUMENTS_FIELD + 2])
    ctypes.memmove(start, b"sandbox".ljust(end - start, b"\0"), end - start)
    libc.prctl(_SET_NAME, b"sandbox")
    libc.prctl(_SET_DUMPABLE, 0)
    for number in _IGNORED:
        signal.signal(number, signal.SIG_IGN)


if __name__ == "__main__":
    library = ctypes.CDLL(None, use_errno=True)
    _keep_out_of_reach(library)
    os.set_inheritable(int(sys.argv[1]), False)
    serve(_socket.socket(fileno=int(sys.argv[1])), library, int(sys.argv[2]))
