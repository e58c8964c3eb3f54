"""What passes between the process that holds sessions and those that the user runs to reach it.

Each holder listens on a Unix socket among Plimsoll's data, which only the user can enter and the sandbox hides. A
request is one line of JSON, and so is its reply. Only the standard library is used here, so that attaching is quick.
"""

import contextlib
import json
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.paths import data_dir, private_dir

PATIENCE_S = 3  # a holder that is suspended answers nothing
WELCOME = b"+"  # the reply to `attach`; any other says why not
NO_ANSWER = "The process that holds it does not answer. It may be suspended."
Json = dict[str, Any]


def holders() -> list[Path]:
    return sorted(_folder().glob("[!.]*"))


def listen() -> tuple[socket.socket, Path]:
    path, listener = private_dir(_folder()) / os.urandom(4).hex(), socket.socket(socket.AF_UNIX)
    draft = path.with_name(f".{path.name}")  # until it listens, it would be swept away
    with _address(draft) as address:
        listener.bind(address)
    draft.chmod(0o600)
    listener.listen()
    draft.rename(path)
    return listener, path


def connect(holder: Path, request: Json, *files: int) -> socket.socket:
    line = socket.socket(socket.AF_UNIX)
    line.settimeout(PATIENCE_S)
    try:
        with _address(holder) as address:
            line.connect(address)
        data = encoded(request)
        line.sendall(data[socket.send_fds(line, [data[:1]], files) if files else 0 :])
    except OSError as error:
        line.close()
        if isinstance(error, ConnectionRefusedError) and sys.platform == "linux":  # a Mac also says so when busy
            holder.unlink(missing_ok=True)  # its process was killed
        raise UserError("The process that held it has ended.") from error
    return line


def call(holder: Path, request: Json) -> Json:
    try:
        with connect(holder, request) as line:
            reply = receive(line)[0]
    except (OSError, ValueError) as error:
        raise UserError(NO_ANSWER) from error
    if "error" in reply:
        raise UserError(reply["error"])
    return reply


def receive(line: socket.socket) -> tuple[Json, list[int]]:
    """A message, and the open files that came with it."""
    data, files, *_ = socket.recv_fds(line, 1, 1)
    for file in files:
        os.set_inheritable(file, False)
    with line.makefile("rb") as rest:
        return json.loads(data + rest.readline()), files


def encoded(message: Json) -> bytes:
    return json.dumps(message).encode() + b"\n"


@contextlib.contextmanager
def _address(path: Path) -> Iterator[str]:
    """An address holds about 100 bytes. Linux has a short name for any folder."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}" if sys.platform == "linux" else str(path)
    finally:
        os.close(folder)


def _folder() -> Path:
    return data_dir() / "holders"
