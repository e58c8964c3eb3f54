"""Opens each model once: its transport, and what the catalogue, its server and the user say about it."""

import asyncio
from collections import defaultdict
from concurrent.futures import Future
from typing import NamedTuple

from msgspec.structs import replace

from agent.model import FREE, Model
from agent.provider import Provider
from agent.providers import catalogue, discovery
from agent.providers.parts import lacking
from agent.providers.prices import Listing, PriceList
from agent.providers.sdk import in_background, result_of
from agent.providers.transport import Transport
from harness import paths
from harness.cost.prices import own_settings, repriced
from harness.errors import UserError
from harness.requests.endpoints import Endpoint, base_id, endpoint_of
from harness.requests.presets import PRESETS
from harness.settings.schema import Settings

USUAL_MODELS = tuple(f"{name}/{model_id}" for name in ("anthropic", "openai") for model_id in PRESETS[name].tiers)


class Connection(NamedTuple):
    provider: Provider
    model: Model


class Connections:
    def __init__(self, settings: Settings, project: str = "") -> None:
        self._settings, self._project = settings, project
        self._prices = PriceList(paths.cache_dir(), USUAL_MODELS)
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
            self._listing(endpoint, ref)
            self._transport(endpoint)
        except UserError:
            return

    def connect(self, ref: str) -> None:
        """Preload, and open the connection while the user types. One without TLS needs no head start."""
        self.preload(ref)
        if transport := self._transports.get(ref.partition("/")[0]):
            endpoint = endpoint_of(self._settings, ref)
            if transport.address.increments or endpoint.base_url.startswith("https:") or not endpoint.base_url:
                transport.connect(endpoint.dialect(base_id(self._settings, ref)))

    async def open(self, ref: str) -> Connection:
        async with self._opening[ref]:
            if ref not in self._open:
                endpoint = endpoint_of(self._settings, ref)
                self.preload(ref)
                transport = self._transport(endpoint)
                model = await self._without_asking(endpoint, ref)
                preset = endpoint.preset
                unsure = model.limit_guessed or preset.on_plan  # a plan may give less than the API does
                own = own_settings(self._settings, ref)
                may_be_gateway = model.price == FREE and not own.price
                if may_be_gateway or (unsure and not preset.cloud and not own.window):
                    model = await discovery.discover(transport, model, hosted=bool(preset.price_list or preset.on_plan))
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
        beside = (each.model for each in self._open.values() if each.model.endpoint == model.endpoint)
        if model.price == FREE and any(other.price != FREE for other in beside):  # so it may be a gateway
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
            waits = self._settings.timeouts
            self._transports[endpoint.name] = Transport(
                endpoint.address(self._project), first_token_s=waits.first_token_s, idle_s=waits.idle_s
            )
        return self._transports[endpoint.name]

    def _listing(self, endpoint: Endpoint, ref: str) -> Future[Listing | None] | None:
        """From the endpoint's own price list, or else from that of the model's vendor."""
        model_id = base_id(self._settings, ref)
        names = [f"{price_list}/{model_id}"] if (price_list := endpoint.preset.price_list) else []
        # People copy an Ollama model to a vendor's name, for tools that know no other.
        if endpoint.name != "ollama" and (at_vendor := catalogue.vendor_ref(model_id)):
            names.append(at_vendor)
        if names and ref not in self._listings:
            self._listings[ref] = in_background(lambda: next(filter(None, map(self._prices.find, names)), None))
        return self._listings.get(ref)

    async def _without_asking(self, endpoint: Endpoint, ref: str) -> Model:
        model_id, known_as, preset = ref.partition("/")[2], base_id(self._settings, ref), endpoint.preset
        dialect, lookup = endpoint.dialect(known_as), self._listing(endpoint, ref)
        listing = await result_of(lookup) if lookup else None
        local = not preset.cloud and discovery.is_local(endpoint.base_url)
        # An unlisted name such as claude-6 is a new model at the vendor, but may be anything on a local server.
        if lookup and catalogue.vendor_id(known_as) and (listing or not local):
            model = catalogue.vendor_model(endpoint.name, known_as, dialect, listing)
            model = replace(model, id=model_id, base=None if known_as == model_id else known_as)
        else:
            model = discovery.guess(endpoint.name, model_id, dialect, endpoint.base_url)
            longest = preset.max_output or model.max_output
            price = listing.price if listing else FREE if local and not (lookup or preset.on_plan) else None
            images = preset.images and not known_as.startswith(preset.text_only)
            efforts = next((own for start, own in preset.efforts.items() if known_as.startswith(start)), model.efforts)
            model = replace(model, local=local, max_output=longest, images=images, price=price, efforts=efforts)
            if listing and listing.window:
                model = replace(model, input_limit=listing.window, limit_guessed=False)
        return lacking(replace(model, on_plan=preset.on_plan, extras=preset.extras), preset.without)

    def _overridden(self, model: Model) -> Model:
        own = own_settings(self._settings, model.ref)
        if own.window:
            model = replace(model, input_limit=own.window, limit_guessed=False)
        if own.max_output:
            model = replace(model, max_output=own.max_output)
        if own.images is not None:
            model = replace(model, images=own.images)
        return repriced(model, self._settings)
