"""Signs commits and tags for git in the sandbox, which never sees a key or an agent."""

import asyncio
import os
import re
import shlex
import socket
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tools import processes

SIGN_S = 120  # time to touch a key or answer an agent's prompt
MOST_BYTES = 1 << 20

_PROGRAMS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}
_COMMIT_OR_TAG = re.compile(rb"(?:tree|object) [0-9a-f]{40,64}\n")
# Git runs this in place of the signing program. With SSH, the text and the signature are files.
_CLIENT = """
import os, socket, sys
real, *words = sys.argv[1:]
ssh = words[:2] == ["-Y", "sign"]
if not ssh and "-bsau" not in words:
    os.execvp(real, [real, *words])
text = open(words[-1], "rb").read() if ssh else sys.stdin.buffer.read()
with socket.create_connection(("127.0.0.1", int(os.environ["PLIMSOLL_PORT"]))) as harness:
    harness.sendall(b"SIGN\\r\\n\\r\\n" + os.fsencode(words[-1]) + b"\\0" + text)
    harness.shutdown(socket.SHUT_WR)
    code, said, signature = harness.makefile("rb").read().split(b"\\0", 2)
sys.stderr.buffer.write(said)
with open(words[-1] + ".sig", "wb") if ssh else sys.stdout.buffer as file:
    file.write(signature)
sys.exit(int(code))
"""


class Signer:
    def __init__(self, settings: Mapping[str, str], folder: Path) -> None:
        """`settings` are git's. The client is put in `folder`."""
        self._format, self._key = settings.get("gpg.format", "openpgp"), settings.get("user.signingkey", "")
        general = settings.get("gpg.program") if self._format == "openpgp" else None
        self._program = settings.get(f"gpg.{self._format}.program") or general or _PROGRAMS.get(self._format, "gpg")
        self.git_settings: dict[str, str] = {}
        if self._key or any(name.endswith(".gpgsign") for name in settings):
            client = [os.path.realpath(sys.executable), "-I", "-S", "-c", _CLIENT, self._program]
            (folder / "sign").write_text(f'#!/bin/sh\nexec {shlex.join(client)} "$@"\n')
            (folder / "sign").chmod(0o700)
            self.git_settings[f"gpg.{self._format}.program"] = str(folder / "sign")

    async def serve(self, client: socket.socket, request: bytes) -> str:
        """Returns why it failed, or nothing."""
        loop = asyncio.get_running_loop()
        while len(request) < MOST_BYTES and (more := await loop.sock_recv(client, MOST_BYTES)):
            request += more
        key, _, text = request.partition(b"\0")
        try:
            if not (self.git_settings and _COMMIT_OR_TAG.match(text)):
                raise OSError("only commits and tags are signed")
            code, signature, said = await self._sign(os.fsdecode(key), text)
        except OSError as error:
            code, signature, said = 1, b"", (str(error) or "it did not answer").encode()
        await loop.sock_sendall(client, b"%d\0%s\0%s" % (code, said.replace(b"\0", b""), signature))
        return f"signing is done outside the sandbox, by {self._program}, and failed there." if code else ""

    async def _sign(self, key: str, text: bytes) -> tuple[int, bytes, bytes]:
        with tempfile.TemporaryDirectory(prefix="plimsoll-") as folder:
            argv, file = [self._program, "--status-fd=2", "-bsau", self._key or key], Path(folder, "text")
            if self._format == "ssh":
                file.write_bytes(text)
                argv = [self._program, "-Y", "sign", "-n", "git", *self._ssh_key(Path(folder)), str(file)]
            env = {name: value for name, value in processes.environment().items() if name != "GPG_TTY"}
            group = await processes.start(argv, cwd=Path.home(), env=env, stdin=processes.PIPE)
            try:
                signature, said = await asyncio.wait_for(group.process.communicate(text), SIGN_S)
            except BaseException:
                group.stop()
                raise
            group.release()
            if self._format == "ssh" and not group.process.returncode:
                signature = file.with_suffix(".sig").read_bytes()
            return abs(group.process.returncode or 0), signature, said

    def _ssh_key(self, folder: Path) -> list[str]:
        if not self._key.startswith(("key::", "ssh-")):
            return ["-f", os.path.expanduser(self._key)]
        (folder / "key").write_text(self._key.removeprefix("key::"))
        return ["-f", str(folder / "key"), "-U"]
