"""This process as others reach it: it tells of its sessions, takes answers for them, and takes over terminals."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from harness.errors import UserError
from harness.events import Answer, Question
from tui import wire
from tui.board.rows import live_row
from tui.sessions import OpenSessions
from tui.view import View

Attach = Callable[[socket.socket, int, wire.Json], None]


class Holder:
    def __init__(self, view: View, sessions: OpenSessions) -> None:
        self._view, self._sessions = view, sessions
        self.socket = ""  # its path, while it listens

    def obey(self, request: wire.Json) -> wire.Json:
        """This process's own board asks in the same words."""
        if request["verb"] == "rows":
            detached = self._view.desktop.detached
            rows = (live_row(link) for link in self._sessions.links if link.session)
            where = {"where": "detached" if detached else "another terminal", "holder": self.socket}
            return {"rows": msgspec.to_builtins([replace(row, **where) for row in rows])}
        if not (link := self._sessions.find(request["id"])):
            raise UserError("That session has closed.")
        match request["verb"]:
            case "answer":
                link.answer(msgspec.convert(request["question"], Question), msgspec.convert(request["answer"], Answer))
            case "stop":
                link.stop()
            case "close":
                self._sessions.close(link)
        return {}

    async def serve(self, attach: Attach) -> None:
        listener, path = wire.listen()
        self.socket, loop = str(path), asyncio.get_running_loop()
        try:
            listener.setblocking(False)
            while True:
                self._view.spawn(self._reply((await loop.sock_accept(listener))[0], attach))
        finally:
            path.unlink(missing_ok=True)
            listener.close()

    async def _reply(self, line: socket.socket, attach: Attach) -> None:
        line.settimeout(wire.PATIENCE_S)
        with contextlib.ExitStack() as held, contextlib.suppress(OSError, ValueError, KeyError):  # the caller gave up
            held.enter_context(line)
            request, files = await asyncio.to_thread(wire.receive, line)
            for file in files:
                held.callback(os.close, file)
            if request["verb"] == "attach":
                return attach(line.dup(), files[0], request)
            try:
                reply = self.obey(request)
            except UserError as error:
                reply = {"error": str(error)}
            await asyncio.to_thread(line.sendall, wire.encoded(reply))
        return None
