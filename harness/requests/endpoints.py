"""From what the user typed to an `ENDPOINT/ID` ref, and from a ref to its address. Contacts nothing."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from msgspec.structs import replace

from agent.model import TIERS, Dialect, Tier
from agent.providers import catalogue, routes
from agent.providers.sdk import Address
from harness.cost.prices import own_settings
from harness.errors import NoProvider, UserError
from harness.requests import keys
from harness.requests.chatgpt.login import current_login, fresh_token
from harness.requests.presets import PRESETS, WORKSPACE_HEADER, WORKSPACE_VARIABLE, Preset
from harness.settings.schema import EndpointSettings, Settings

_CLAUDE = re.compile(r"claude-")
_GPT = re.compile(r"gpt-\d|o\d")  # not gpt-oss, which other servers run
_OFF = ("0", "false", "no", "off")
_OWN_SERVER = Preset("", protocol=None, needs_key=False)
_USUAL_ADVICE = {
    "in /v1/chat/completions": 'Set protocol = "responses" for this endpoint',
    "kind=auth": "Check the key, or store another with /login",
}


@dataclass(frozen=True)
class Endpoint:
    name: str
    base_url: str  # empty where a cloud's client works it out
    protocol: Dialect | None  # None where it depends on the model
    key_variables: tuple[str, ...]
    stored_as: str | None  # the name of its stored key
    preset: Preset  # what is known of the service at that address
    needs_key: bool = False
    built_in: bool = False
    tiers: dict[Tier, str] = field(default_factory=dict)
    own: EndpointSettings = field(default_factory=EndpointSettings)

    def dialect(self, model_id: str) -> Dialect:
        if self.protocol:
            return self.protocol
        native = self.built_in and (self.needs_key or _GPT.match(model_id))  # only OpenAI's own address needs a key
        return "responses" if native or catalogue.needs_responses(model_id) else "chat"

    def key(self) -> str | None:
        return keys.lookup(self.stored_as, self.key_variables)

    def has_key(self) -> bool:
        if self.preset.on_plan:
            return current_login() is not None
        return bool(keys.from_environment(self.key_variables) or (self.stored_as and keys.is_stored(self.stored_as)))

    def is_set_up(self) -> bool:
        return self.has_key() or self.name == _chosen_cloud() or bool(keys.from_environment(self.preset.set_up_by))

    def require_key(self) -> None:
        if self.needs_key and not self.has_key():
            if self.preset.on_plan:
                raise NoProvider(f"You are not signed in to {self.preset.title}. Run `plimsoll login {self.name}`.")
            raise NoProvider(f"There is no key for {self.name}. Set {self.key_variables[0]}.")

    def address(self, project: str = "") -> Address:
        """Requests for one `project` share their prefix, so they ask to be routed to one cache."""
        preset, own = self.preset, self.own
        at_home = preset.on_plan or _origin(self.base_url) == _origin(preset.home)
        messages = routes.Anthropic if at_home else routes.MessagesGateway
        route = preset.cloud or (messages() if self.protocol == "messages" else routes.OpenAI())
        if preset.cloud:
            keys.unset_blank(filter(None, [*preset.key_variables, preset.url_variable]))
        # Where a variable moves the vendor's own endpoint to a gateway, the header variables are that gateway's.
        for_gateway = preset.cloud and keys.from_environment([f"{route.vendor.upper()}_BASE_URL"])
        setting = f"endpoints.{self.name}.workspace_id in the settings"
        named = f"{WORKSPACE_VARIABLE}, or {setting}," if self.name == "anthropic" else setting
        headers = dict.fromkeys(preset.session_headers, hashlib.sha256(os.fsencode(project)).hexdigest()[:32])
        from_variable = self.built_in and self.name == "anthropic" and keys.from_environment([WORKSPACE_VARIABLE])
        if workspace := from_variable or own.workspace_id:
            headers[WORKSPACE_HEADER] = workspace
        if preset.cloud and (own.increments or own.gzip):
            raise UserError(
                f"{preset.title} takes neither increments nor gzip; remove them from endpoints.{self.name}."
            )
        increments = preset.increments and at_home if own.increments is None else own.increments
        gzip = preset.gzip and at_home if own.gzip is None else own.gzip
        return Address(
            route,
            self.base_url,
            self.key,
            vendor_headers=self.built_in and PRESETS[self.name].vendor_headers and not for_gateway,
            headers=headers,
            increments=("messages" if self.protocol == "messages" else "responses") if increments else None,
            gzip=gzip,
            fresh_key=fresh_token if preset.on_plan else None,
            advice={WORKSPACE_HEADER: f"Set {named} to your workspace's id", **_USUAL_ADVICE, **preset.advice},
        )


def starting_model(settings: Settings) -> tuple[str, Tier | None]:
    """The model that a new session starts on, and its tier if it was chosen by one."""
    name = settings.model or settings.tier
    ref = resolve(settings, name)
    if ref.partition("/")[0] in PRESETS:
        endpoint_of(settings, ref).require_key()
    return ref, tier_named(name)


def resolve(settings: Settings, name: str, within: str | None = None) -> str:
    """A tier, an alias, an endpoint, a ref or a vendor's bare id, as a ref. Tiers stay at the endpoint of `within`."""
    name = _unaliased(settings, name)
    if tier := tier_named(name):
        return tier_refs(settings, within)[tier] if within else _first_choice(settings, tier)
    return _ref(settings, name)


def tier_refs(settings: Settings, ref: str) -> dict[Tier, str]:
    name, _, model_id = ref.partition("/")
    refs: dict[Tier, str] = dict.fromkeys(TIERS, ref)
    if name in settings.endpoints or name in PRESETS:
        endpoint = endpoint_of(settings, ref)
        own = settings.endpoints.get(name, EndpointSettings()).tiers
        siblings = {tier: _sibling(model_id, tier_id) for tier, tier_id in endpoint.tiers.items()} | own
        refs |= {tier: f"{name}/{tier_id}" for tier, tier_id in siblings.items()}
    chosen = {tier: _ref(settings, _unaliased(settings, value)) for tier, value in settings.tiers.items()}
    return refs | {tier: value for tier, value in chosen.items() if value.startswith(f"{name}/")}


def dialect_of(settings: Settings, ref: str) -> Dialect:
    return endpoint_of(settings, ref).dialect(base_id(settings, ref))


def base_id(settings: Settings, ref: str) -> str:
    """The id by which the model is known, which a deployment's name is not."""
    return own_settings(settings, ref).base or ref.partition("/")[2]


def endpoint_of(settings: Settings, ref: str) -> Endpoint:
    name = ref.partition("/")[0]
    own = settings.endpoints.get(name, EndpointSettings())
    if own.base_url is not None:
        return _own_endpoint(name, own, _checked(own.base_url, f"endpoints.{name}.base_url"))
    if name in PRESETS:
        return _built_in(name, own, PRESETS[name])
    if name in settings.endpoints:
        raise UserError(f"endpoints.{name} needs a base_url, such as http://localhost:8000/v1.")
    known = ", ".join(sorted({*PRESETS, *settings.endpoints}))
    raise UserError(f"There is no endpoint named '{name}'. Use one of {known}, or add it to the settings.")


def _own_endpoint(name: str, own: EndpointSettings, url: str) -> Endpoint:
    if own.protocol == "messages":
        url = url.removesuffix("/v1")
    elif not urlsplit(url).path:
        url += "/v1"
    # Taking a built-in name for another address does not bring that name's key along.
    named = PRESETS.get(name, _OWN_SERVER)
    moved = name in PRESETS and (named.on_plan or _origin(url) != _origin(named.home))
    variables = (own.api_key_env,) if own.api_key_env else () if moved else named.key_variables
    preset = _service_at(url) or (_OWN_SERVER if named.cloud or named.on_plan else named)
    protocol = own.protocol or ("chat" if preset.protocol == "chat" else None)
    stored_as = None if moved else name
    return Endpoint(name, url, protocol, variables, stored_as, preset, tiers=own.tiers, own=own)


def _built_in(name: str, own: EndpointSettings, preset: Preset) -> Endpoint:
    url, variable = preset.home, preset.url_variable
    if variable and (given := os.environ.get(variable, "").strip()):
        url = _checked(given, variable)
    elif preset.on_plan and (login := current_login()):
        url = login.api
    moved = url != preset.home and not (preset.cloud or preset.on_plan)
    return Endpoint(
        name,
        url.removesuffix("/v1") if name == "anthropic" else url,
        own.protocol or preset.protocol,
        (own.api_key_env,) if own.api_key_env else preset.key_variables,
        stored_as=name,
        preset=(_service_at(url) or preset) if moved else preset,
        needs_key=preset.needs_key and not moved,
        built_in=True,
        tiers=dict(zip(TIERS, preset.tiers, strict=False)) | own.tiers,
        own=own,
    )


def _service_at(url: str) -> Preset | None:
    """A hosted provider is known by its address, whatever the user calls it."""
    hosted = (preset for preset in PRESETS.values() if preset.home and preset.needs_key and not preset.on_plan)
    return next((preset for preset in hosted if _origin(preset.home) == _origin(url)), None)


def _origin(url: str) -> tuple[str, str]:
    return urlsplit(url)[:2]


def _sibling(model_id: str, tier_id: str) -> str:
    """A local model behind a vendor's variable, or another vendor's on OpenRouter, has no sibling but itself."""
    if catalogue.vendor_of(model_id) != catalogue.vendor_of(tier_id):
        return model_id
    ours, theirs = (name.find("anthropic.claude-") for name in (model_id, tier_id))
    return model_id[:ours] + tier_id[theirs:] if min(ours, theirs) >= 0 else tier_id  # in the same Bedrock region


def _first_choice(settings: Settings, tier: Tier) -> str:
    if tier in settings.tiers:
        return _ref(settings, _unaliased(settings, settings.tiers[tier]))
    if settings.model and not tier_named(pinned := _unaliased(settings, settings.model)):
        return tier_refs(settings, _ref(settings, pinned))[tier]
    keyless, cloud = [], _chosen_cloud()
    named = [name for name, own in settings.endpoints.items() if _chooses(own, over_cloud=bool(cloud))]
    for name in dict.fromkeys([*named, *filter(None, [cloud]), *PRESETS]):
        endpoint = endpoint_of(settings, name)
        if endpoint.tiers and (name in named or endpoint.is_set_up()):
            return _tier_at(endpoint, tier)
        moved = endpoint.tiers and endpoint.preset.needs_key and not endpoint.needs_key
        if name in named or moved or (endpoint.needs_key and keys.is_stored(name)):
            keyless.append(name)
    if keyless:
        raise UserError(f"Name the model to use at the {keyless[0]} endpoint: --model {keyless[0]}/ID.")
    raise NoProvider(
        "There is no key. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, run `plimsoll login`, or try `plimsoll demo`."
    )


def _chooses(own: EndpointSettings, *, over_cloud: bool) -> bool:
    """Even an empty table chooses its endpoint, but not one that only says how requests travel, or completes a key."""
    rest = replace(own, increments=None, gzip=None, workspace_id=None if over_cloud else own.workspace_id)
    return rest == own or rest != EndpointSettings()


def _chosen_cloud() -> str | None:
    """A company sets such a variable to keep its code there, so it beats a key that happens to be set."""
    values = {name: keys.from_environment([each.chosen_by]) for name, each in PRESETS.items() if each.chosen_by}
    return next((name for name, value in values.items() if (value or "no").lower() not in _OFF), None)


def _tier_at(endpoint: Endpoint, tier: Tier) -> str:
    if not (tiers := endpoint.tiers):
        raise UserError(f"Name the model to use at the {endpoint.name} endpoint: --model {endpoint.name}/ID.")
    return f"{endpoint.name}/{tiers.get(tier) or tiers.get('standard') or next(iter(tiers.values()))}"


def _unaliased(settings: Settings, name: str) -> str:
    seen = [name.strip()]
    while seen[-1] in settings.aliases:
        seen.append(settings.aliases[seen[-1]])
        if seen[-1] in seen[:-1]:
            raise UserError(f"The aliases go round in a circle: {' -> '.join(seen)}.")
    return seen[-1]


def tier_named(name: str) -> Tier | None:
    return next((tier for tier in TIERS if tier == name.strip().lower()), None)


def _ref(settings: Settings, name: str) -> str:
    endpoint, _, model_id = name.partition("/")
    if endpoint and model_id:
        return name
    if name in settings.endpoints or name.lower() in PRESETS:
        return _tier_at(endpoint_of(settings, name if name in settings.endpoints else name.lower()), settings.tier)
    if "/" not in name and _CLAUDE.match(name) and (cloud := _chosen_cloud()):
        prefix = _tier_at(endpoint_of(settings, cloud), "standard").partition("claude-")
        return f"{prefix[0] if prefix[1] else f'{cloud}/'}{name}"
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
