"""The filter that each command runs under. It refuses what namespaces do not confine, and reports changes."""

import errno
import os
import signal
import struct
from functools import cache

_LOAD, _AND, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in `struct seccomp_data`
_ALLOW, _REPORT, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_X32_BIT, _NOT_NULL = 0x40000000, 0xFFFFFFFF
_AF_VSOCK = 40  # reaches the host of a virtual machine from any network namespace
CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

X86_64 = 0xC000003E
_ARCHITECTURES = (X86_64, 0x40000003, 0xC00000B7, 0x40000028)  # x86-64, i386, AArch64, Arm
_Numbers = tuple[int | None, int | None, int | None, int | None]  # of one call, on each of those
SECCOMP_CALL = {"x86_64": 317, "aarch64": 277}

_REPORTED: dict[str, _Numbers] = {
    "openat": (257, 295, 56, 322),
    "open": (2, 5, None, 5),
    "creat": (85, 8, None, 8),
    "truncate": (76, 92, 45, 92),
    "truncate64": (None, 193, None, 193),
    "mknod": (133, 14, None, 14),
    "mknodat": (259, 297, 33, 324),
    "mkdir": (83, 39, None, 39),
    "mkdirat": (258, 296, 34, 323),
    "rmdir": (84, 40, None, 40),
    "unlink": (87, 10, None, 10),
    "unlinkat": (263, 301, 35, 328),
    "rename": (82, 38, None, 38),
    "renameat": (264, 302, 38, 329),
    "renameat2": (316, 353, 276, 382),
    "link": (86, 9, None, 9),
    "linkat": (265, 303, 37, 330),
    "symlink": (88, 83, None, 83),
    "symlinkat": (266, 304, 36, 331),
    "chmod": (90, 15, None, 15),
    "fchmod": (91, 94, 52, 94),
    "fchmodat": (268, 306, 53, 333),
    "fchmodat2": (452, 452, 452, 452),
    "setxattr": (188, 226, 5, 226),  # an access control list sets the mode too, and `cp -a` does it that way
    "fsetxattr": (190, 228, 7, 228),
    "connect": (42, 362, 203, 283),
    "listen": (50, 363, 201, 284),
    "rt_sigaction": (13, None, None, None),
    "setitimer": (38, None, None, None),  # these three for `restarts.py`
    "timer_settime": (223, None, None, None),
}
_FLAGS_ARGUMENT = {"open": 1, "openat": 2}
# Signals that a program expects while it works. Those that ask it to end are left out, since nearly all catch them.
_ROUTINE_SIGNALS = (signal.SIGCHLD, signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGIO)
_SOCKET: _Numbers = (41, 359, 198, 281)
# These reach the kernel's key rings or, for root, writable control groups in a namespace of its own.
_REFUSED: dict[str, _Numbers] = {
    "add_key": (248, 286, 217, 309),
    "request_key": (249, 287, 218, 310),
    "keyctl": (250, 288, 219, 311),
    "mount": (165, 21, 40, 21),
    "fsopen": (430, 430, 430, 430),
}
# These could change files unreported. Programs fall back on the older calls, as they do on an older kernel.
_ABSENT: dict[str, _Numbers] = {"io_uring_setup": (425, 425, 425, 425), "openat2": (437, 437, 437, 437)}

CALL_NAMES = {
    (architecture, number | bit): name
    for name, numbers in _REPORTED.items()
    for architecture, number in zip(_ARCHITECTURES, numbers, strict=True)
    for bit in (0, _X32_BIT)
    if number is not None
}

_Step = tuple[int, int, int, int]  # classic BPF: an operation, how far to jump if true, how far if false, a value


@cache
def program(*, reports: bool, reads: bool) -> bytes:
    """With `reads`, the reports take in every open."""
    rules = [(numbers, _reporting(name, reads)) for name, numbers in _REPORTED.items() if reports]
    rules += [(numbers, [_result(_FAIL | errno.EPERM)]) for numbers in _REFUSED.values()]
    rules += [(numbers, [_result(_FAIL | errno.ENOSYS)]) for numbers in _ABSENT.values()]
    rules.append((_SOCKET, _if_argument(0, _IF_EQUAL, _AF_VSOCK, _FAIL | errno.EPERM)))
    steps: list[_Step] = []
    for column, architecture in enumerate(_ARCHITECTURES):
        block = [(_LOAD, 0, 0, _NUMBER), (_AND, 0, 0, 0xFFFFFFFF ^ _X32_BIT)]
        for numbers, then in rules:
            if (number := numbers[column]) is not None:
                block += [(_IF_EQUAL, 0, len(then), number), *then]
        block.append(_result(_ALLOW))
        steps += [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 0, len(block), architecture), *block]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, _result(_FAIL | errno.ENOSYS)])


def _reporting(name: str, reads: bool) -> list[_Step]:
    if name == "rt_sigaction":
        # Only a call that asks for the old handler, as interpreters do. `posix_spawn` resets them all, and does not.
        tests = [(_IF_EQUAL, len(_ROUTINE_SIGNALS) - at, 0, number) for at, number in enumerate(_ROUTINE_SIGNALS)]
        sets = [(_LOAD, 0, 0, _ARGUMENTS + 8), (_IF_ANY_BIT, 0, 3, _NOT_NULL)]
        asks = _if_argument(2, _IF_ANY_BIT, _NOT_NULL, _REPORT)
        return [(_LOAD, 0, 0, _ARGUMENTS), *tests, _result(_ALLOW), *sets, *asks]
    if name in _FLAGS_ARGUMENT and not reads:
        return _if_argument(_FLAGS_ARGUMENT[name], _IF_ANY_BIT, CHANGING, _REPORT)
    return [_result(_REPORT)]


def _if_argument(index: int, test: int, value: int, result: int) -> list[_Step]:
    return [(_LOAD, 0, 0, _ARGUMENTS + 8 * index), (test, 0, 1, value), _result(result), _result(_ALLOW)]


def _result(value: int) -> _Step:
    return _RETURN, 0, 0, value
