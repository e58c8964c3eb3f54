"""Adapting to an endpoint that refuses an optional part of a request, and remembering that it does."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from agent.model import Model, Part
from agent.provider import CachePlan, ProviderError, Request
from agent.providers.parts import PARTS, lacking
from agent.providers.transport import PROTOCOLS
from harness import paths
from harness.errors import UserError
from harness.requests.endpoints import endpoint_of
from harness.settings.schema import Settings

T = TypeVar("T")

REMEMBERED_S = 7 * 86_400  # gateways are upgraded and accounts verified, and asking again costs one free refusal


class Refusals:
    def __init__(self, settings: Settings, clock: Callable[[], float], tell: Callable[[str], None]) -> None:
        """`tell` gets a line for the user about each part that is newly refused, or dear to go without."""
        self._settings, self._clock, self._tell = settings, clock, tell
        self._file = paths.cache_dir() / "refusals.json"
        self._known: dict[str, set[Part]] = {}  # by ref
        self._told: set[tuple[str, Part]] = set()

    def adapted(self, model: Model) -> Model:
        """Without what its endpoint is known to refuse."""
        if model.ref not in self._known:
            stored = self._stored()
            self._known[model.ref] = {part for part in PARTS if self._key(model, part) in stored}
        return lacking(model, self._known[model.ref])

    async def send(self, request: Request, send: Callable[[Request], Awaitable[T]]) -> T:
        """Only an answer proves that a part was at fault, so nothing is remembered before one has come."""
        lighter = replace(request, model=self.adapted(request.model))
        blamed: dict[str, Part] = {}  # by complaint: one that comes again clears the part first blamed for it
        while True:
            try:
                answer = await send(lighter)
                break
            except ProviderError as error:
                part = next((part for part in error.parts if _carries(lighter, part)), None)
                if part is None or request.purpose == "refresh":  # a refresh is of use only as it stands
                    raise
                blamed[str(error)] = part
                lighter = replace(lighter, model=lacking(lighter.model, [part]))
        if blamed:
            self._remember(request.model, blamed.values())
        for part in sorted(self._known[request.model.ref]):
            if (request.model.ref, part) not in self._told and (part in blamed.values() or PARTS[part].dear):
                self._explain(request, part)
        return answer

    def forget(self, model: Model) -> None:
        keys = {self._key(model, part) for part in PARTS}
        self._store({key: when for key, when in self._stored().items() if key not in keys})
        self._known.pop(model.ref, None)

    def _explain(self, request: Request, name: Part) -> None:
        part, model = PARTS[name], request.model
        if _carries(request, name):
            self._told.add((model.ref, name))
            who = model.ref if part.dear else f"The {model.endpoint} endpoint"
            self._tell(f"{who} refuses {part.title}, so requests now go without. {part.loss}".rstrip())

    def _remember(self, model: Model, parts: Iterable[Part]) -> None:
        self._known[model.ref].update(parts := list(parts))
        self._store(self._stored() | {self._key(model, part): self._clock() for part in parts})

    def _key(self, model: Model, part: Part) -> str:
        address = model.endpoint
        with suppress(UserError):  # a scripted model has no endpoint
            address += " " + endpoint_of(self._settings, model.ref).base_url.rpartition("@")[2]
        return " ".join([address, model.dialect, *[model.id] * PARTS[part].dear, part])

    def _stored(self) -> dict[str, float]:
        """When each was refused."""
        try:
            stored = msgspec.json.decode(self._file.read_bytes(), type=dict[str, float])
        except (OSError, ValueError):
            return {}
        return {key: when for key, when in stored.items() if self._clock() < when + REMEMBERED_S}

    def _store(self, refusals: dict[str, float]) -> None:
        with suppress(OSError):  # the next session then finds out for itself
            paths.write_private(self._file, msgspec.json.encode(refusals).decode())


def _carries(request: Request, part: Part) -> bool:
    """Whether going without the part can change what is sent. The cache plan comes later, so assume the fullest."""
    request = replace(request, cache=CachePlan((len(request.messages) - 1,), True, "key", "earlier"))
    encode = PROTOCOLS[request.model.dialect][1]
    return encode(request) != encode(replace(request, model=lacking(request.model, [part])))
