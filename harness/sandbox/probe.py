"""Tries, from inside a sandbox, the ways to a secret that are not an ordinary file. It prints each that is open.

It is a script, and its arguments are a process outside, the checksum of that one's environment, and a terminal.
"""

import binascii
import os
import sys

ENVIRONMENT, TERMINAL = "another process's environment", "the user's terminal"
_ARGUMENTS_OF = (1, 49)  # CTL_KERN and KERN_PROCARGS2, which gives the environment too
_MOST_BYTES = 1 << 20  # a Mac's limit on both together


def environment_checksum(pid: int) -> str:
    """Empty if it cannot be read."""
    try:
        data = _from_sysctl(pid) if sys.platform == "darwin" else _from_proc(pid)
    except OSError:
        return ""
    return str(binascii.crc32(data)) if data else ""


def _from_proc(pid: int) -> bytes:
    with open(f"/proc/{pid}/environ", "rb") as file:
        return file.read()


def _from_sysctl(pid: int) -> bytes:
    import ctypes

    name = (ctypes.c_int * 3)(*_ARGUMENTS_OF, pid)
    data, size = ctypes.create_string_buffer(_MOST_BYTES), ctypes.c_size_t(_MOST_BYTES)
    failed = ctypes.CDLL(None).sysctl(name, 3, data, ctypes.byref(size), None, ctypes.c_size_t(0))
    return b"" if failed else data.raw[: size.value]


def _opens(path: str, how: int) -> bool:
    try:
        os.close(os.open(path, how | os.O_NOCTTY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


if __name__ == "__main__":
    process, checksum, terminal = sys.argv[1:]
    if checksum and environment_checksum(int(process)) == checksum:
        print(ENVIRONMENT)
    if _opens(terminal, os.O_RDONLY) or _opens(terminal, os.O_WRONLY):
        print(TERMINAL)
