"""A filter for the system calls that namespaces do not confine."""

import errno
import struct

_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # offsets in `struct seccomp_data`
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_X32_BIT = 0x40000000
_AF_VSOCK = 40  # reaches the host of a virtual machine from any network namespace
_FSOPEN = 430

# By architecture: socket; then add_key, request_key and keyctl, which reach the kernel's key rings; and mount, with
# which root could get writable control groups in a namespace of its own.
_CALLS = {
    0xC000003E: (41, 248, 249, 250, 165),  # x86-64
    0x40000003: (359, 286, 287, 288, 21),  # i386
    0xC00000B7: (198, 217, 218, 219, 40),  # AArch64
    0x40000028: (281, 309, 310, 311, 21),  # Arm
}


def program() -> bytes:
    """Classic BPF. Each step is an operation, how far to jump if true, how far if false, and a value."""
    steps: list[tuple[int, int, int, int]] = []
    for architecture, (socket, *refused) in _CALLS.items():
        block = [(_LOAD, 0, 0, _NUMBER), (_AND, 0, 0, 0xFFFFFFFF ^ _X32_BIT)]
        for number in (*refused, _FSOPEN):
            block += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _REFUSE)]
        block += [(_IF_EQUAL, 0, 3, socket), (_LOAD, 0, 0, _FIRST_ARGUMENT), (_IF_EQUAL, 0, 1, _AF_VSOCK)]
        block += [(_RETURN, 0, 0, _REFUSE), (_RETURN, 0, 0, _ALLOW)]
        steps += [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 0, len(block), architecture), *block]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, (_RETURN, 0, 0, _ALLOW)])
