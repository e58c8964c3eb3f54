"""Opens each model once: its transport, and what the catalogue, its server and the user say about it."""

import asyncio
from collections import defaultdict
from concurrent.futures import Future
from typing import NamedTuple

from msgspec.structs import replace

from agent.model import Model
from agent.provider import Provider
from agent.providers import catalogue, discovery
from agent.providers.prices import Listing, PriceList
from agent.providers.sdk import Address, in_background, result_of
from agent.providers.transport import Transport
from harness import paths
from harness.cost.prices import own_settings, repriced
from harness.errors import UserError
from harness.requests import endpoints
from harness.requests.endpoints import Endpoint, endpoint_of
from harness.settings.schema import Settings


class Connection(NamedTuple):
    provider: Provider
    model: Model


class Connections:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._prices = PriceList(paths.cache_dir(), endpoints.TIER_MODELS)
        self._listings: dict[str, Future[Listing | None]] = {}
        self._transports: dict[str, Transport] = {}
        self._open: dict[str, Connection] = {}
        self._opening: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def preload(self, ref: str) -> None:
        """Start the SDK's import and the price look-up. What is wrong with the ref is for `open` to report."""
        if ref in self._open:
            return
        try:
            endpoint = endpoint_of(self._settings, ref)
            self._listing(ref)
            self._transport(endpoint)
        except UserError:
            return

    async def open(self, ref: str) -> Connection:
        async with self._opening[ref]:
            if ref not in self._open:
                endpoint = endpoint_of(self._settings, ref)
                self.preload(ref)
                transport = self._transport(endpoint)
                model = await self._without_asking(endpoint, ref)
                if model.limit_guessed and not own_settings(self._settings, ref).window:
                    model = await discovery.discover(transport, model)
                self._open[ref] = Connection(transport, self._overridden(model))
        return self._open[ref]

    async def describe(self, ref: str) -> Model | None:
        """What is known without asking a server. None if neither the window nor the price is."""
        if ref in self._open:
            return self._open[ref].model
        try:
            model = await self._without_asking(endpoint_of(self._settings, ref), ref)
            model = self._overridden(model)
        except UserError:
            return None
        return None if model.limit_guessed and not model.price else model

    async def served(self, endpoint: str) -> list[str]:
        """The refs of the models that an endpoint lists, for a user who has given only its address."""
        transport = self._transport(endpoint_of(self._settings, endpoint))
        return [f"{endpoint}/{entry['id']}" for entry in await discovery.served_models(transport)]

    def add(self, connection: Connection) -> None:
        self._open[connection.model.ref] = connection

    async def close(self) -> None:
        transports, self._transports, self._open = self._transports, {}, {}
        for transport in transports.values():
            await transport.close()

    def _transport(self, endpoint: Endpoint) -> Transport:
        if endpoint.name not in self._transports:
            endpoint.require_key()
            address = Address(
                "anthropic" if endpoint.protocol == "messages" else "openai",
                endpoint.base_url,
                endpoint.key,
                vendor_headers=endpoint.built_in and endpoint.name in ("anthropic", "openai"),
            )
            waits = self._settings.timeouts
            self._transports[endpoint.name] = Transport(address, first_token_s=waits.first_token_s, idle_s=waits.idle_s)
        return self._transports[endpoint.name]

    def _listing(self, ref: str) -> Future[Listing | None] | None:
        # People copy an Ollama model to a vendor's name, for tools that know no other.
        if ref.startswith("ollama/") or not (name := catalogue.vendor_id(ref)):
            return None
        if name not in self._listings:
            self._listings[name] = in_background(lambda: self._prices.find(name))
        return self._listings[name]

    async def _without_asking(self, endpoint: Endpoint, ref: str) -> Model:
        model_id = ref.partition("/")[2]
        dialect = endpoint.dialect(model_id)
        if lookup := self._listing(ref):
            listing = await result_of(lookup)
            # An unlisted name such as claude-6 is a new model at the vendor, but may be anything on a local server.
            if listing or not discovery.is_local(endpoint.base_url):
                return catalogue.vendor_model(endpoint.name, model_id, dialect, listing)
        return discovery.guess(endpoint.name, model_id, dialect, endpoint.base_url)

    def _overridden(self, model: Model) -> Model:
        own = own_settings(self._settings, model.ref)
        if own.window:
            model = replace(model, input_limit=own.window, limit_guessed=False)
        if own.max_output:
            model = replace(model, max_output=own.max_output)
        if own.images is not None:
            model = replace(model, images=own.images)
        return repriced(model, self._settings)
