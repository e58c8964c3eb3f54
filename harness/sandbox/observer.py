"""Hears from the kernel of each change and connection that a command is about to make, while its process waits.

A program could swap a path after we have read it, so this tells who wrote, and mounts do the confining.
"""

import contextvars
import ctypes
import errno
import fcntl
import os
import select
import socket
import stat
import struct
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from agent.tool import PendingWrite, Progress
from harness.sandbox.restarts import restart_calls_of
from harness.sandbox.seccomp import CALL_NAMES, CHANGING

_RECEIVE, _SEND, _SET_FLAGS = ctypes.c_ulong(0xC0502100), ctypes.c_ulong(0xC0182101), 0x40082104
_ADD_FILE, _FILE_TO_ADD = ctypes.c_ulong(0x40182103), struct.Struct("QIIII")
_NOTICE, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_CONTINUE = _WAKE_ON_THIS_CPU = _CLOSE_ON_EXEC = 1
_PIDFD_OPEN, _OPENAT2, _PIDFD_GETFD = 434, 437, 438
_O_PATH, _NO_SYMLINKS, _IN_ROOT = 0o10000000, 0x04, 0x10
_HOW_TO_OPEN = [struct.pack("QQQ", _O_PATH | flag, 0, _NO_SYMLINKS | _IN_ROOT) for flag in (os.O_NOFOLLOW, 0)]
_ZERO, _ONE, _HOW_BYTES = map(ctypes.c_ulong, (0, 1, len(_HOW_TO_OPEN[0])))
_RANGE = struct.Struct("PN")
_AT_CWD, _AT_NOFOLLOW, _AT_FOLLOW, _EXCHANGE, _NAMELESS = -100, 0x100, 0x400, 2, 0o20000000
_PATH_BYTES, _USUAL_PATH_BYTES = 4096, 256
_ADDRESS_BYTES, _NAME_SERVER_PORT = 110, 53
_MOST_LINKS = 40  # as in the kernel

ALREADY_WRITTEN = -1  # a watcher's answer to an `open`: it succeeds, with a file in memory that nothing reads
STAND_IN = stat.S_ISVTX  # in the mode of a dead socket that covers one of the user's

# Its calls keep the interpreter's lock. They are brief, and getting the lock back from a busy thread is not.
_libc = ctypes.PyDLL(None, use_errno=True)


class Watcher(Protocol):
    """Its methods run in the observer's thread. None lets the call go ahead; a number is the errno to return."""

    def on_write(self, write: PendingWrite, pid: int) -> int | None: ...

    def on_read(self, path: str) -> int | None:
        return None

    def on_connect(self, host: str, port: int, pid: int) -> int | None:
        return None

    def on_lookup(self, pid: int) -> None:
        return

    def on_foreign_socket(self, name: str, theirs: socket.socket) -> int | None:
        """`name` is no socket in the sandbox, and may be one outside."""
        return None

    def on_listen(self, host: str, port: int) -> None:
        return

    def on_failure(self, error: Exception) -> None:
        return

    def on_end(self) -> None:
        return


class _Shape(NamedTuple):
    """Which of a call's arguments hold a folder's descriptor, and which a name."""

    operation: Any
    target: tuple[int | None, int | None]
    source: tuple[int | None, int] | None = None
    follows: bool = False  # a link at the end of the target
    flags: int | None = None


_SHAPES = {
    "openat": _Shape("write", (0, 1), follows=True, flags=2),
    "open": _Shape("write", (None, 0), follows=True, flags=1),
    **dict.fromkeys(("creat", "truncate", "truncate64"), _Shape("write", (None, 0), follows=True)),
    "mknod": _Shape("write", (None, 0)),
    "mknodat": _Shape("write", (0, 1)),
    "mkdir": _Shape("mkdir", (None, 0)),
    "mkdirat": _Shape("mkdir", (0, 1)),
    **dict.fromkeys(("rmdir", "unlink"), _Shape("remove", (None, 0))),
    "unlinkat": _Shape("remove", (0, 1)),
    "rename": _Shape("rename", (None, 1), (None, 0)),
    "renameat": _Shape("rename", (2, 3), (0, 1)),
    "renameat2": _Shape("rename", (2, 3), (0, 1), flags=4),
    "link": _Shape("link", (None, 1), (None, 0)),
    "linkat": _Shape("link", (2, 3), (0, 1), flags=4),
    "symlink": _Shape("symlink", (None, 1)),
    "symlinkat": _Shape("symlink", (1, 2)),
    **dict.fromkeys(("chmod", "setxattr"), _Shape("chmod", (None, 0), follows=True)),
    **dict.fromkeys(("fchmod", "fsetxattr"), _Shape("chmod", (0, None))),
    "fchmodat": _Shape("chmod", (0, 1), follows=True),
    "fchmodat2": _Shape("chmod", (0, 1), follows=True, flags=3),
}
_EXITING = 0x4  # among a thread's flags
_IGNORE, _RESTARTS = 1, 0x10000000  # SIG_IGN and SA_RESTART
_TIMER_ARGUMENT = {"setitimer": 1, "timer_settime": 2}
_FUTILE = {("mkdir", True), ("link", True), ("symlink", True), ("remove", False), ("chmod", False)}  # and if it exists


class Observer:
    """One for a command and all that it starts."""

    def __init__(self, reports: int, watcher: Watcher) -> None:
        self._reports, self._watcher = reports, watcher
        self._root = -1  # the sandbox's view of the files
        self._buffer = ctypes.create_string_buffer(_PATH_BYTES)
        self._local = _RANGE.pack(ctypes.addressof(self._buffer), _PATH_BYTES)
        self._bytes = memoryview(self._buffer)
        self._ended = False
        self._latest: dict[int, int] = {}  # each thread's latest report
        context = contextvars.copy_context()  # a front end finds its screen there, when a question is asked
        threading.Thread(target=context.run, args=[self._run], name="sandbox observer", daemon=True).start()

    def has_ended(self) -> bool:
        """Whether the command's last process has gone. Linux hangs up before that one has closed its files."""
        poller = select.poll()
        poller.register(self._reports, 0)
        if not self._ended and poller.poll(0) and not any(map(_is_exiting, list(self._latest))):
            self._ended = True
        return self._ended

    def _run(self) -> None:
        poller, reports, blank = select.poll(), self._reports, bytes(_NOTICE.size)
        notice = ctypes.create_string_buffer(_NOTICE.size)
        poller.register(reports, select.POLLIN)
        with suppress(OSError):  # Linux 6.6 and later
            fcntl.ioctl(reports, _SET_FLAGS, _WAKE_ON_THIS_CPU)
        try:
            while poller.poll()[0][1] & select.POLLIN:
                notice.raw = blank
                if _libc.ioctl(reports, _RECEIVE, notice) == 0:
                    identity, pid, _, number, architecture, _, *arguments = _NOTICE.unpack(notice)
                    self._latest[pid] = identity
                    self._progress = partial(self._progress_of, pid, identity, number)
                    failure = self._decide(CALL_NAMES[architecture, number], pid, arguments)
                    _libc.ioctl(reports, _SEND, self._response(identity, failure))
            while any(map(_is_exiting, self._latest)):
                time.sleep(0.001)
        finally:
            self._ended = True
            for descriptor in {reports, self._root} - {-1}:
                os.close(descriptor)
            self._watcher.on_end()

    def _response(self, identity: int, failure: int | None) -> bytes:
        if failure != ALREADY_WRITTEN:
            return _RESPONSE.pack(identity, 0, -(failure or 0), _CONTINUE if failure is None else 0)
        try:
            with open(_libc.memfd_create(b"discarded", _CLOSE_ON_EXEC), "wb") as file:
                request = bytearray(_FILE_TO_ADD.pack(identity, 0, file.fileno(), 0, os.O_CLOEXEC))
                return _RESPONSE.pack(identity, fcntl.ioctl(self._reports, _ADD_FILE.value, request), 0, 0)
        except OSError:  # it needs Linux 5.9
            return _RESPONSE.pack(identity, 0, -errno.EPERM, 0)

    def _progress_of(self, pid: int, identity: int, number: int) -> Progress:
        """A call has returned once its thread has made another, waits in another, or is gone."""
        if self.has_ended():
            return "ended"
        try:
            now = Path(f"/proc/{pid}/syscall").read_text().split()[0] if self._latest[pid] == identity else ""
        except OSError as error:
            now = "running" if isinstance(error, PermissionError) else ""
        return "calling" if now in ("running", str(number)) else "returned"

    def _decide(self, name: str, pid: int, arguments: list[int]) -> int | None:
        try:
            if name in _SHAPES:
                return self._changing(_SHAPES[name], pid, arguments)
            if name == "rt_sigaction":
                handler, flags = struct.unpack("QQ", self._memory(pid, arguments[1], 16).ljust(16, b"\0"))
                if handler > _IGNORE and not flags & _RESTARTS:
                    restart_calls_of(pid)
                return None
            if name in _TIMER_ARGUMENT:
                if any(self._memory(pid, arguments[_TIMER_ARGUMENT[name]], 16)):  # its interval
                    restart_calls_of(pid)
                return None
            return self._networking(name, pid, arguments)
        except (ProcessLookupError, FileNotFoundError):  # the process or its descriptor is gone
            return errno.EBADF
        except Exception as error:  # what cannot be followed does not happen
            self._watcher.on_failure(error)
            return errno.EPERM

    def _changing(self, shape: _Shape, pid: int, arguments: list[int]) -> int | None:
        operation, follows = shape.operation, shape.follows
        flags = 0 if shape.flags is None else arguments[shape.flags]
        if operation == "write" and flags & _NAMELESS and flags & CHANGING:
            return None
        if flags & (os.O_NOFOLLOW | (os.O_EXCL if flags & os.O_CREAT else 0) if operation == "write" else _AT_NOFOLLOW):
            follows = False
        path, exists = self._path(pid, arguments, shape.target, follows)
        if not path or (operation, exists) in _FUTILE:
            return None
        if operation == "write" and shape.flags is not None and not flags & CHANGING:
            return self._watcher.on_read(path)
        source = ""
        if shape.source:
            source, _ = self._path(pid, arguments, shape.source, operation == "link" and bool(flags & _AT_FOLLOW))
        failure = self._watcher.on_write(PendingWrite(operation, path, source, self._progress), pid)
        if failure is None and operation == "rename" and flags & _EXCHANGE:
            return self._watcher.on_write(PendingWrite(operation, source, path, self._progress), pid)
        return failure

    def _path(
        self, pid: int, arguments: list[int], at: tuple[int | None, int | None], follows: bool
    ) -> tuple[str, bool | None]:
        """What the call means, and whether that exists, if known. It is empty where the kernel will refuse it."""
        folder = _AT_CWD if at[0] is None else ctypes.c_int(arguments[at[0]]).value
        name = b"" if at[1] is None else self._text(pid, arguments[at[1]])
        if name is None or name == b"/dev/null" or (not name and folder == _AT_CWD):
            return "", None
        if not name.startswith(b"/"):
            link = b"/proc/%d/cwd" % pid if folder == _AT_CWD else b"/proc/%d/fd/%d" % (pid, folder)
            if (length := _libc.readlink(link, self._buffer, _PATH_BYTES)) < 0:
                raise _last_error()
            name = self._bytes[:length].tobytes() + (b"/" + name if name else b"")
        self._see_as(pid)
        found = _libc.syscall(_OPENAT2, self._root, name, _HOW_TO_OPEN[follows], _HOW_BYTES)
        if found >= 0:
            _libc.close(found)
        elif ctypes.get_errno() != errno.ENOENT:
            return self._through_links(pid, os.fsdecode(name), follows), None
        return os.path.normpath(os.fsdecode(b"/" + name.lstrip(b"/"))), found >= 0

    def _through_links(self, pid: int, path: str, follows: bool) -> str:
        done, pending, links = "", path.split("/")[::-1], 0
        while pending and links < _MOST_LINKS:
            name = pending.pop()
            if name in ("", ".", ".."):
                done = done.rpartition("/")[0] if name == ".." else done
                continue
            target = self._link_target(pid, f"{done}/{name}") if pending or follows else None
            if target is None:
                done = f"{done}/{name}"
            else:
                done, links = "" if target.startswith("/") else done, links + 1
                pending += target.split("/")[::-1]
        return done or "/"

    def _link_target(self, pid: int, path: str) -> str | None:
        with suppress(OSError):
            if path.startswith(("/proc/self", "/proc/thread-self")):
                return os.readlink("/".join([f"/proc/{pid}", *path.split("/")[3:]]))
            return os.readlink(path[1:], dir_fd=self._root)
        return None

    def _text(self, pid: int, address: int) -> bytes | None:
        for size in (_USUAL_PATH_BYTES, _PATH_BYTES):
            text, end, _ = self._memory(pid, address, size).partition(b"\0")
            if end:
                return text
        return None

    def _memory(self, pid: int, address: int, size: int) -> bytes:
        length = _libc.process_vm_readv(pid, self._local, _ONE, _RANGE.pack(address, size), _ONE, _ZERO)
        if length < 0 and ctypes.get_errno() != errno.EFAULT:
            raise _last_error()
        return self._bytes[: max(length, 0)].tobytes()

    def _networking(self, name: str, pid: int, arguments: list[int]) -> int | None:
        raw = self._memory(pid, arguments[1], min(arguments[2] & 0xFF, _ADDRESS_BYTES)) if name == "connect" else b""
        address, path = _internet_address(raw), self._foreign_socket(pid, raw)
        if name == "connect" and not (address or path):
            return None
        try:
            theirs = _their_socket(pid, arguments[0])
        except OSError:  # the kernel will say what is wrong with it
            return None
        with theirs:
            if path:
                return self._watcher.on_foreign_socket(path, theirs) if theirs.family == socket.AF_UNIX else None
            if address and address[1] == _NAME_SERVER_PORT:
                self._watcher.on_lookup(pid)
                return None
            if theirs.family not in (socket.AF_INET, socket.AF_INET6) or theirs.type != socket.SOCK_STREAM:
                return None
            own = theirs.getsockname()
        if address:
            return self._watcher.on_connect(*address, pid)
        if own[1]:
            self._watcher.on_listen(*own[:2])
        return None

    def _foreign_socket(self, pid: int, address: bytes) -> str:
        name = os.fsdecode(address[2:].partition(b"\0")[0]) if _family_of(address) == socket.AF_UNIX else ""
        if not name:
            return ""
        self._see_as(pid)
        path = self._through_links(pid, os.path.join(os.readlink(f"/proc/{pid}/cwd"), name), follows=True)
        with suppress(OSError):
            if stat.S_ISSOCK(mode := os.stat(path[1:], dir_fd=self._root).st_mode) and not mode & STAND_IN:
                return ""
        return path

    def _see_as(self, pid: int) -> None:
        if self._root < 0:
            self._root = os.open(f"/proc/{pid}/root", _O_PATH)


def _family_of(address: bytes) -> int:
    return int(struct.unpack_from("H", address.ljust(2, b"\0"))[0])


def _internet_address(raw: bytes) -> tuple[str, int] | None:
    family, port = _family_of(raw), int.from_bytes(raw[2:4], "big")
    host = raw[4:8] if family == socket.AF_INET else raw[8:24]
    if (family, len(host)) not in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
        return None
    return socket.inet_ntop(family, host).removeprefix("::ffff:"), port


def status_number(pid: int, field: str) -> int:
    with open(f"/proc/{pid}/status", "rb") as status:
        return int(status.read().partition(f"\n{field}:".encode())[2].split()[0])


def _is_exiting(thread: int) -> bool:
    with suppress(OSError, ValueError):
        state, *_, flags = Path(f"/proc/{thread}/stat").read_bytes().rpartition(b")")[2].split()[:7]
        return state not in b"ZX" and bool(int(flags) & _EXITING)
    return False


def _their_socket(thread: int, descriptor: int) -> socket.socket:
    if (process := _libc.syscall(_PIDFD_OPEN, status_number(thread, "Tgid"), 0)) < 0:
        raise _last_error()
    copy = _libc.syscall(_PIDFD_GETFD, process, descriptor, 0)
    os.close(process)
    if copy < 0:
        raise _last_error()
    try:
        return socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise


def _last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
