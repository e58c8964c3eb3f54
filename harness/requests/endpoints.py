"""From what the user typed to an `ENDPOINT/ID` ref, and from a ref to its address. Contacts nothing."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agent.model import TIERS, Dialect, Tier
from harness.errors import NoProvider, UserError
from harness.requests import keys
from harness.settings.schema import Settings

_CLAUDE = re.compile(r"claude-")
_GPT = re.compile(r"gpt-\d|o\d")  # not gpt-oss, which other servers run
_BUILT_IN: dict[str, tuple[str, str | None, tuple[str, ...]]] = {  # address, the variable that moves it, tiers
    "anthropic": (
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        ("claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"),
    ),
    "openai": ("https://api.openai.com/v1", "OPENAI_BASE_URL", ("gpt-6-luna", "gpt-6.2-sol", "gpt-6.3-astra")),
    "openrouter": (
        "https://openrouter.ai/api/v1",
        None,
        ("anthropic/claude-haiku-5.5", "anthropic/claude-sonnet-5.6", "anthropic/claude-opus-5.6"),
    ),
    "ollama": ("http://127.0.0.1:11434/v1", None, ()),
}
TIER_MODELS = (*_BUILT_IN["anthropic"][2], *_BUILT_IN["openai"][2])


@dataclass(frozen=True)
class Endpoint:
    name: str
    base_url: str
    protocol: Dialect | None  # None where it depends on the model
    key_variables: tuple[str, ...]
    stored_as: str | None  # the name of its stored key
    needs_key: bool = False
    built_in: bool = False
    tiers: dict[Tier, str] = field(default_factory=dict)

    def dialect(self, model_id: str) -> Dialect:
        return self.protocol or ("responses" if self.needs_key or _GPT.match(model_id) else "chat")

    def key(self) -> str | None:
        return keys.lookup(self.stored_as, self.key_variables)

    def has_key(self) -> bool:
        return bool(keys.from_environment(self.key_variables) or (self.stored_as and keys.is_stored(self.stored_as)))

    def require_key(self) -> None:
        if self.needs_key and not self.has_key():
            raise NoProvider(f"There is no key for {self.name}. Set {self.key_variables[0]}.")


def starting_model(settings: Settings) -> tuple[str, Tier | None]:
    """The model that a new session starts on, and its tier if it was chosen by one."""
    name = settings.model or settings.tier
    ref = resolve(settings, name)
    if ref.partition("/")[0] in _BUILT_IN:
        endpoint_of(settings, ref).require_key()
    return ref, tier_named(name)


def resolve(settings: Settings, name: str, within: str | None = None) -> str:
    """A tier, an alias, a ref or a vendor's bare id, as a ref. Tiers stay at the endpoint of the ref `within`."""
    name = _unaliased(settings, name)
    if tier := tier_named(name):
        return tier_refs(settings, within)[tier] if within else _first_choice(settings, tier)
    return _ref(name)


def tier_refs(settings: Settings, ref: str) -> dict[Tier, str]:
    name, _, model_id = ref.partition("/")
    refs: dict[Tier, str] = dict.fromkeys(TIERS, ref)
    if name in settings.endpoints or name in _BUILT_IN:
        endpoint = endpoint_of(settings, ref)
        # A local model behind a vendor's variable, or another vendor's on OpenRouter, has none of these siblings.
        family = _GPT if name == "openai" else _CLAUDE
        if not endpoint.built_in or family.match(model_id.rpartition("/")[2]):
            refs |= {tier: f"{name}/{tier_id}" for tier, tier_id in endpoint.tiers.items()}
    chosen = {tier: _ref(_unaliased(settings, value)) for tier, value in settings.tiers.items()}
    return refs | {tier: value for tier, value in chosen.items() if value.startswith(f"{name}/")}


def endpoint_of(settings: Settings, ref: str) -> Endpoint:
    name = ref.partition("/")[0]
    if own := settings.endpoints.get(name):
        url = _checked(own.base_url or "", f"endpoints.{name}.base_url")
        if own.protocol == "messages":
            url = url.removesuffix("/v1")
        elif not urlsplit(url).path:
            url += "/v1"
        # Taking a built-in name for another address does not bring that name's key along.
        moved = name in _BUILT_IN and url != _BUILT_IN[name][0]
        variables = (own.api_key_env,) if own.api_key_env else () if moved else keys.VENDOR_VARIABLES.get(name, ())
        return Endpoint(name, url, own.protocol or "chat", variables, None if moved else name, tiers=own.tiers)
    if name not in _BUILT_IN:
        known = ", ".join(sorted({*_BUILT_IN, *settings.endpoints}))
        raise UserError(f"There is no endpoint named '{name}'. Use one of {known}, or add it to the settings.")
    home, variable, tiers = _BUILT_IN[name]
    url = _checked(given, variable) if variable and (given := os.environ.get(variable, "").strip()) else home
    return Endpoint(
        name,
        url.removesuffix("/v1") if name == "anthropic" else url,
        "messages" if name == "anthropic" else None if name == "openai" else "chat",
        keys.VENDOR_VARIABLES[name],
        stored_as=name,
        needs_key=url == home and name != "ollama",
        built_in=True,
        tiers=dict(zip(TIERS, tiers, strict=False)),
    )


def _first_choice(settings: Settings, tier: Tier) -> str:
    if tier in settings.tiers:
        return _ref(_unaliased(settings, settings.tiers[tier]))
    if settings.model and not tier_named(pinned := _unaliased(settings, settings.model)):
        return tier_refs(settings, _ref(pinned))[tier]
    endpoints = [endpoint_of(settings, name) for name in dict.fromkeys([*settings.endpoints, *_BUILT_IN])]
    usable = [e for e in endpoints if e.tiers and (not e.built_in or e.has_key())]
    if usable:
        tiers = usable[0].tiers
        return f"{usable[0].name}/{tiers.get(tier) or tiers.get('standard') or next(iter(tiers.values()))}"
    if keyless := [e.name for e in endpoints if not e.built_in or (e.tiers and not e.needs_key)]:
        raise UserError(f"Name the model to use at the {keyless[0]} endpoint: --model {keyless[0]}/ID.")
    raise NoProvider("There is no key. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or try `plimsoll demo`.")


def _unaliased(settings: Settings, name: str) -> str:
    seen = [name.strip()]
    while seen[-1] in settings.aliases:
        seen.append(settings.aliases[seen[-1]])
        if seen[-1] in seen[:-1]:
            raise UserError(f"The aliases go round in a circle: {' -> '.join(seen)}.")
    return seen[-1]


def tier_named(name: str) -> Tier | None:
    return next((tier for tier in TIERS if tier == name.strip().lower()), None)


def _ref(name: str) -> str:
    endpoint, _, model_id = name.partition("/")
    if endpoint and model_id:
        return name
    if "/" not in name and (_CLAUDE.match(name) or _GPT.match(name)):
        return f"{'anthropic' if _CLAUDE.match(name) else 'openai'}/{name}"
    raise UserError(f"'{name}' is no tier, alias or model. Write a model as ENDPOINT/ID, such as ollama/qwen3.")


def _checked(url: str, source: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UserError(f"{source} is not an address such as http://localhost:8000/v1.")
    return url
