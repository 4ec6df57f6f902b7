"""Knows which worker holds each shard, and takes a question to it."""

import asyncio
import ipaddress
import logging
import secrets
import socket
from collections.abc import Collection, Coroutine
from contextlib import suppress
from typing import Any, Protocol
from urllib.parse import urlsplit

from aiohttp import web
from aiokafka import ConsumerRecord
from aiokafka.errors import KafkaError

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.mirror import mirror
from betastream.kafka.read.scan import visible_partitions
from betastream.model import stored
from betastream.web.access import bears
from betastream.web.lookup.messages import OWNER_KEY, PATH, Answer, Owner, Question
from betastream.web.lookup.peer import Peer, answer_peer
from betastream.web.options import HttpOptions, spell

log = logging.getLogger(__name__)

_CHECK_S = 0.25
_QUIET_S = 15
_START_S = 5


class Holder(Protocol):
    """The worker in this process."""

    @property
    def shards(self) -> int:
        """Of the whole deployment, or 0 while that is not known."""

    @property
    def assigned(self) -> Collection[int]: ...
    def answer(self, question: Question) -> Answer: ...
    async def announce(self, owners: list[Owner]) -> None: ...


def shard_of_unit(unit: bytes, shards: int) -> int:
    """As `routing.shard_of`, for one hash as bytes, where NumPy would cost more than the lookup."""
    return int.from_bytes(unit[4:8], "little") * shards >> 32


class Directory:
    def __init__(self, cluster: Cluster, topic: str, http: HttpOptions, holder: Holder | None) -> None:
        self._cluster, self._topic, self._http, self._holder = cluster, topic, http, holder
        self._secret = secrets.token_urlsafe(32)
        self._owners: dict[int, Owner] = {}
        self._shards = 0
        self._peers: dict[str, tuple[Peer, asyncio.Task[None]]] = {}
        """By their secrets."""
        self._is_read, self._has_started = asyncio.Event(), asyncio.Event()

    def routes(self) -> list[web.RouteDef]:
        return [web.get(PATH, self._answer, allow_head=False)]

    async def ask(self, question: Question) -> Any:
        """The answer, which is None if the shard's owner cannot give one."""
        if self._holder and (answer := self._holder.answer(question)) is not None:
            return answer
        await self._has_started.wait()
        owner = self._owners.get(shard_of_unit(question.unit, self._shards))
        peer = self._peers.get(owner.secret) if owner else None
        return await peer[0].ask(question) if peer else None

    def chores(self) -> list[Coroutine[Any, Any, None]]:
        return [self._follow(), self._start(), self._announce()]

    def not_ready(self) -> list[str]:
        """So that a load balancer sends a new server nobody whose arm it would have to guess."""
        if not self._has_started.is_set():
            return ["the workers that hold the units are not yet found"]
        return ["other servers have not yet been told of our shards"] if self._unnamed() else []

    async def _start(self) -> None:
        with suppress(TimeoutError, BetastreamError, KafkaError):
            async with asyncio.timeout(_START_S):
                if self._topic in await visible_partitions(self._cluster):
                    await self._is_read.wait()
                    for peer, _ in list(self._peers.values()):
                        await peer.has_tried.wait()
        self._has_started.set()

    async def _follow(self) -> None:
        try:
            while True:
                try:
                    await self._mirror()
                except BetastreamError as error:
                    log.error("cannot learn which workers hold the units, so arms will not stay: %s", error)
                    await asyncio.sleep(60)
                self._owners.clear()
        finally:
            for _, task in self._peers.values():
                task.cancel()

    async def _announce(self) -> None:
        """Say so whenever the topic does not name us for a shard of ours, whoever wrote to it last."""
        while holder := self._holder:
            await asyncio.sleep(_CHECK_S)
            if unnamed := self._unnamed():
                address = await asyncio.to_thread(own_address, self._http, self._cluster.brokers)
                await holder.announce([Owner(n, holder.shards, address, self._secret) for n in unnamed])
                await asyncio.sleep(_CHECK_S)

    def _unnamed(self) -> list[int]:
        named = {shard for shard, owner in self._owners.items() if owner.secret == self._secret}
        return sorted(set(self._holder.assigned) - named) if self._holder else []

    async def _mirror(self) -> None:
        prefix = OWNER_KEY.encode()
        self._is_read.clear()

        def take(records: list[ConsumerRecord]) -> None:
            if not records:
                self._is_read.set()
            for record in records:
                if record.key and record.key.startswith(prefix):
                    owner = stored.decode(record.value, Owner, self._topic)
                    self._owners[owner.shard], self._shards = owner, owner.shards
            if self._is_read.is_set():  # or we would call on workers that are long gone
                self._connect()

        await mirror(self._cluster, self._topic, take, _QUIET_S)

    def _connect(self) -> None:
        addresses = {
            each.secret: each.address for each in self._owners.values() if each.secret != self._secret
        }
        for secret in self._peers.keys() - addresses.keys():
            self._peers.pop(secret)[1].cancel()
        for secret in addresses.keys() - self._peers.keys():
            peer = Peer(addresses[secret], secret)
            self._peers[secret] = peer, asyncio.create_task(peer.run())

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        if self._holder is None or not bears(request, self._secret):
            raise web.HTTPNotFound
        return await answer_peer(request, self._holder.answer)


def own_address(http: HttpOptions, brokers: str) -> str:
    """A server that listens everywhere is taken to be reachable on the network that it shares with Kafka."""
    if http.advertised:
        return http.advertised
    try:
        listening = ipaddress.ip_address(http.host)
    except ValueError:
        return http.address
    if not listening.is_unspecified:
        return http.address
    for broker in (urlsplit(f"//{each}") for each in brokers.split(",")):
        family = socket.AF_INET if listening.version == 4 else socket.AF_INET6
        # Connecting a datagram socket sends nothing: it only asks the kernel for a route.
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((broker.hostname, broker.port))
            return spell(probe.getsockname()[0], http.port)
    return spell(socket.gethostname(), http.port)
