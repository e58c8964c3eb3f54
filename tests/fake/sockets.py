"""The fake's end of a WebSocket to the Responses API."""

import msgspec
from websockets.extensions.permessage_deflate import ServerPerMessageDeflateFactory
from websockets.frames import Opcode
from websockets.server import ServerProtocol

from tests.fake import wire
from tests.fake.held import Sent, SocketState
from tests.fake.prompt import Refusal


class Socket:
    """Takes over a handler's connection from its upgrade request."""

    def __init__(self, handler):
        self._handler, self._fake = handler, handler.server.fake
        self._protocol = ServerProtocol(extensions=[ServerPerMessageDeflateFactory()], max_size=None)
        self._state, self._number = SocketState(self._fake.clock()), len(self._fake.sockets)
        self._fake.sockets.append(self)
        self.is_open, self.is_dead = True, False  # a dead one hears nothing, as after a laptop's sleep

    def serve(self):
        handler, protocol, size = self._handler, self._protocol, 0
        head = [handler.requestline, *(f"{name}: {value}" for name, value in handler.headers.items()), "", ""]
        protocol.receive_data("\r\n".join(head).encode())
        protocol.send_response(protocol.accept(*protocol.events_received()))
        try:
            while self._flush() and (data := handler.rfile.read1()):
                if self.is_dead:
                    continue
                at, size = self._fake.clock(), size + len(data)
                protocol.receive_data(data)
                self._flush()  # a pong goes out at once, but none does while a reply is being written
                for frame in protocol.events_received():
                    if frame.opcode is Opcode.TEXT:
                        self._answer(msgspec.json.decode(frame.data), at, size)
                        size = 0
        finally:
            self.is_open, handler.close_connection = False, True

    def drop(self):
        """As a server does at a restart, or a company's proxy when it has been idle."""
        self._protocol.send_close(1001)
        self._flush()

    def _answer(self, body, at, size):
        handler, fake = self._handler, self._fake
        sent = Sent(at, size, socket=self._number, continues=body.get("previous_response_id"))
        try:
            body = fake.make_whole(self._state, body)
            handler.vet(body)
            answer, _, fault = fake.answer(msgspec.json.encode(body), handler.lowered_headers(), "responses", sent)
        except Refusal as refusal:
            error = wire.error_body("responses", refusal.status, str(refusal), refusal.code, refusal.param)
            self._write([{"type": "error", "status": refusal.status, "headers": refusal.headers} | error])
            return
        reply, events = wire.responses(answer)
        if not fault.breaks:
            self._state.keep(body, reply)
        for batch in fault.spoil("responses", events, fake.stopped.wait):
            self._write(batch)
        fake.replied_at["step"] = fake.clock()
        if fault.kind == "reset":
            handler.reset()
            raise ConnectionResetError
        if fault.breaks:
            self.drop()

    def _write(self, events):
        for event in events:
            self._protocol.send_text(event if isinstance(event, bytes) else msgspec.json.encode(event))
        self._flush()

    def _flush(self):
        """False once the connection is over."""
        pieces = self._protocol.data_to_send()
        self._handler.wfile.write(b"".join(pieces))
        return all(pieces)
