"""The two ends of a WebSocket to a worker. A message holds the questions of one turn of the event loop."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import aiohttp
import msgspec
from aiohttp import web

from betastream.web.lookup.messages import PATH, Answer, Find, Question

log = logging.getLogger(__name__)

ANSWER_S = 0.05
# If our own loop was held up, the answer may be in the socket when the time runs out.
_LAST_LOOK_S = 0.002
_SILENT_S = 1
_HEARTBEAT_S = 10
_RETRY_S = 0.25
_MESSAGE_BYTES = 64 << 20

_encode = msgspec.msgpack.Encoder().encode
_decode_questions = msgspec.msgpack.Decoder(list[Question]).decode
_decode_answers = msgspec.msgpack.Decoder(list[Answer]).decode

_Waiters = list[asyncio.Future[Any]]


class Peer:
    def __init__(self, address: str, secret: str) -> None:
        self._address, self._secret = address, secret
        self._loop = asyncio.get_running_loop()
        self._can_send = False
        self.has_tried, self._has_questions = asyncio.Event(), asyncio.Event()
        self._questions: list[Question] = []
        self._waiters: _Waiters = []
        self._impatient: _Waiters = []
        self._sent: deque[tuple[float, _Waiters]] = deque()

    def ask(self, question: Question) -> asyncio.Future[Any]:
        """Gives None if there is no answer in time. That is at once, if the worker is known to be gone."""
        answer: asyncio.Future[Any] = self._loop.create_future()
        if not self._can_send or (self._sent and self._loop.time() - self._sent[0][0] > _SILENT_S):
            answer.set_result(None)
        else:
            self._questions.append(question)
            self._waiters.append(answer)
            if isinstance(question, Find):
                self._impatient.append(answer)
            self._has_questions.set()
        return answer

    async def run(self) -> None:
        """Keeps the connection open, so that no request has to wait for one."""
        headers, has_warned = {"Authorization": f"Bearer {self._secret}"}, False
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(5)) as session:
            while True:
                try:
                    async with session.ws_connect(
                        f"http://{self._address}{PATH}",
                        heartbeat=_HEARTBEAT_S,
                        max_msg_size=_MESSAGE_BYTES,
                        timeout=aiohttp.ClientWSTimeout(ws_close=0.1),
                    ) as socket:
                        has_warned = False
                        await self._talk(socket)
                except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
                    if not has_warned:
                        log.warning(
                            "cannot ask the worker at %s about its units: %s", self._address, _cause(error)
                        )
                    has_warned = True
                self.has_tried.set()
                await asyncio.sleep(_RETRY_S)

    async def _talk(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._can_send = True
        self.has_tried.set()
        sending = asyncio.create_task(self._keep_sending(socket))
        try:
            async for message in socket:
                if message.type is not aiohttp.WSMsgType.BINARY:
                    break
                answers = _decode_answers(message.data)
                for waiter, answer in zip(self._sent.popleft()[1], answers, strict=True):
                    if not waiter.done():
                        waiter.set_result(answer)
        finally:
            self._can_send = False
            sending.cancel()
            _give_up(self._waiters + [waiter for _, waiters in self._sent for waiter in waiters])
            self._questions, self._waiters, self._impatient, self._sent = [], [], [], deque()

    async def _keep_sending(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        loop = self._loop
        with suppress(ConnectionError):  # the reader will see it too
            while await self._has_questions.wait():
                self._has_questions.clear()
                message = _encode(self._questions)
                self._sent.append((loop.time(), self._waiters))
                loop.call_later(ANSWER_S - _LAST_LOOK_S, _look_once_more, self._impatient)
                self._questions, self._waiters, self._impatient = [], [], []
                self._can_send = False  # if this has to wait, a question behind it would have no deadline
                await socket.send_bytes(message)
                self._can_send = True


def _look_once_more(waiters: _Waiters) -> None:
    if waiters and not all(waiter.done() for waiter in waiters):
        loop = asyncio.get_running_loop()
        loop.call_later(_LAST_LOOK_S, loop.call_soon, _give_up, waiters)


def _give_up(waiters: _Waiters) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


def _cause(error: Exception) -> str:
    return (
        "another process has that address"
        if isinstance(error, aiohttp.WSServerHandshakeError)
        else str(error)
    )


async def answer_peer(request: web.Request, answer: Callable[[Question], Answer]) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(heartbeat=_HEARTBEAT_S, max_msg_size=_MESSAGE_BYTES, compress=False)
    await socket.prepare(request)
    with suppress(ConnectionError):
        async for message in socket:
            if message.type is not aiohttp.WSMsgType.BINARY:
                break
            await socket.send_bytes(_encode(list(map(answer, _decode_questions(message.data)))))
    return socket
