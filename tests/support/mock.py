"""A server on loopback that answers as a test tells it to, for what real ones never do."""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Self

from .codes import Request, Response
from .wire import FLAG_ONEWAY, FLAG_RESPONSE, Command, decode, dump_json

# A reply, or bytes to write as they are, or None for silence. ConnectionError hangs up.
Handler = Callable[[Command], Command | bytes | None]
SENDS = (Request.SEND_MESSAGE_V2, Request.SEND_BATCH_MESSAGE)


def reply_to(request: Command, reply: Command) -> bytes:
    return replace(reply, opaque=request.opaque, flag=FLAG_RESPONSE).encode()


def stored(request: Command, code: int = Response.SUCCESS) -> Command:
    """The reply to a send."""
    return Command(code, {"msgId": "0" * 32, "queueId": request.fields["e"], "queueOffset": "0"})


def route(masters: dict[str, str], queues: int = 1, **more: object) -> Command:
    """The reply of a name server, from broker names and addresses."""
    counts = {"readQueueNums": queues, "writeQueueNums": queues, "perm": 6}
    brokers = [{"brokerName": n, "brokerAddrs": {"0": address}} for n, address in masters.items()]
    body = {"brokerDatas": brokers, "queueDatas": [{"brokerName": n} | counts for n in masters]}
    return Command(Response.SUCCESS, body=dump_json(body | more))


class Mock:
    """Stores nothing, and says yes to each request whose code is not in `handlers`."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.handlers: dict[int, Handler] = dict.fromkeys(SENDS, stored)
        self.requests: list[Command] = []
        self.peers: list[socket.socket] = []
        self._tls = tls
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for one in (self._listener, *self.peers):
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def got(self, *codes: int) -> list[Command]:
        return [request for request in self.requests if request.code in codes]

    def on_send(self, handler: Handler) -> None:
        self.handlers |= dict.fromkeys(SENDS, handler)

    def serve_route(self, reply: Command) -> None:
        self.handlers[Request.GET_ROUTEINFO_BY_TOPIC] = lambda _: reply

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                peer = self._listener.accept()[0]
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._serve, args=(peer,), daemon=True).start()

    def _serve(self, peer: socket.socket) -> None:
        with suppress(OSError):
            peer = self._tls.wrap_socket(peer, server_side=True) if self._tls else peer
            self.peers.append(peer)
            with peer, peer.makefile("rb") as stream:
                while size := int.from_bytes(stream.read(4), "big"):
                    if size > 16 << 20 or len(payload := stream.read(size)) < size:
                        return
                    peer.sendall(self._answer(decode(payload)))

    def _answer(self, request: Command) -> bytes:
        self.requests.append(request)
        if request.flag & (FLAG_ONEWAY | FLAG_RESPONSE):
            return b""
        reply = self.handlers.get(request.code, lambda _: Command(Response.SUCCESS))(request)
        return reply_to(request, reply) if isinstance(reply, Command) else reply or b""
