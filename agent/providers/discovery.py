"""Asks a server for the window that it really gives a model, which is often far less than the model was trained for."""

import ipaddress
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from agent.messages import Json
from agent.model import FREE, Dialect, Model, Price, Rates
from agent.provider import ProviderError
from agent.providers.decoding import MALFORMED
from agent.providers.transport import Transport

_GUESSED_WINDOW = 32_768  # few servers that can run an agent give less, and an overflow states the true one
_OLLAMA_WINDOW = 4_096  # its smallest default; it cuts a longer prompt without a word
_OUTPUT = 32_000  # where the server states no limit: above the output reserve of any window
_ANSWER_S = 20
_LOAD_S = 300  # Ollama knows the window only once the weights are in memory


def is_local(base_url: str) -> bool:
    host = urlsplit(base_url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".lan", ".internal"))


def guess(endpoint: str, model_id: str, dialect: Dialect, base_url: str) -> Model:
    return Model(
        endpoint,
        model_id,
        dialect,
        input_limit=_GUESSED_WINDOW,
        max_output=_OUTPUT,
        shared_window=True,
        limit_guessed=True,
        efforts=() if dialect == "messages" else ("none", "low", "medium", "high"),
        local=is_local(base_url),
    )


async def served_models(transport: Transport) -> list[Json]:
    base = transport.address.base_url
    listed = await _ask(
        transport, base + ("/v1/models" if transport.address.route.vendor == "anthropic" else "/models")
    )
    entries = listed.get("data") or listed.get("models") if isinstance(listed, dict) else listed
    entries = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    return [entry | {"id": name} for entry in entries if (name := entry.get("id") or entry.get("slug"))]


async def discover(transport: Transport, model: Model, *, hosted: bool = False) -> Model:
    """Improve on a guess, or return it. Fails where the server is dead or not yet ready, as a request would."""
    entries = await served_models(transport)
    entry = next((entry for entry in entries if entry["id"] in (model.id, f"{model.id}:latest")), None)
    if entry is None and len(entries) == 1 and not hosted:  # llama.cpp answers to any name
        entry = entries[0]
    if entry and (entry.get("max_input_tokens") or entry.get("pricing") or entry.get("owned_by") == "openai"):
        model = _passed_on(model)
    root = transport.address.base_url.removesuffix("/v1")
    for probe in (_listed,) if hosted else (_listed, _llama_cpp, _ollama, _litellm):
        try:
            return await probe(transport, root, model, entry or {})
        except MALFORMED:
            continue  # another kind of server
    return model


def _passed_on(model: Model) -> Model:
    """The server is a gateway, so being near does not make its model free."""
    return replace(model, price=None) if model.price == FREE else model


async def _ask(transport: Transport, url: str, body: Json | None = None, wait_s: float = _ANSWER_S) -> Any:
    try:
        return await transport.ask(url, body, wait_s=wait_s)
    except ProviderError as error:
        if error.kind in ("unreachable", "transient") and url.endswith("/models"):
            raise
        return None


def _sized(model: Model, window: Any, output: Any = None, *, shared: bool = True, images: object = False) -> Model:
    if int(window) <= 0:
        raise ValueError(window)
    return replace(
        model,
        input_limit=int(window),
        max_output=int(output or min(model.max_output, int(window))),
        shared_window=shared,
        limit_guessed=False,
        images=model.images or bool(images),
    )


async def _listed(transport: Transport, root: str, model: Model, entry: Json) -> Model:
    if entry.get("max_input_tokens"):  # LiteLLM and Anthropic
        output = entry.get("max_output_tokens") or entry.get("max_tokens")
        return _sized(model, entry["max_input_tokens"], output, shared=False)
    if entry.get("max_model_len"):  # vLLM
        return _sized(model, entry["max_model_len"])
    output = (entry.get("top_provider") or entry).get("max_completion_tokens")  # OpenRouter and its likes
    images = "image" in (entry.get("architecture") or {}).get("input_modalities", ())
    window = entry.get("context_length") or entry.get("max_context_length") or entry["context_window"]
    model = _sized(model, window, output, images=images)
    return replace(model, price=model.price or _price(entry.get("pricing")))


def _price(pricing: Any) -> Price | None:
    try:
        prompt, completion = float(pricing["prompt"]), float(pricing["completion"])
        read, write = (float(pricing.get(name) or prompt) for name in ("input_cache_read", "input_cache_write"))
    except MALFORMED:
        return None
    rates = (round(rate * 1e6, 9) for rate in (prompt, completion, read, write, write))
    return Price(Rates(*rates)) if prompt >= 0 else None  # a router that picks the model later lists -1


async def _llama_cpp(transport: Transport, root: str, model: Model, entry: Json) -> Model:
    props = await _ask(transport, f"{root}/props")
    props = props if isinstance(props, dict) else {}
    window = props.get("default_generation_settings", {}).get("n_ctx") or entry["meta"]["n_ctx"]
    return _sized(model, window, images=props.get("modalities", {}).get("vision"))


async def _ollama(transport: Transport, root: str, model: Model, entry: Json) -> Model:
    async def window() -> Any:
        loaded = (await _ask(transport, f"{root}/api/ps"))["models"] or ()
        return next((m.get("context_length") for m in loaded if m["name"] in (model.id, f"{model.id}:latest")), None)

    if not (size := await window()):
        await _ask(transport, f"{root}/api/generate", {"model": model.id, "stream": False}, _LOAD_S)
        size = await window()
    shown = await _ask(transport, f"{root}/api/show", {"model": model.id}) or {}
    if not size and shown.get("remote_host"):  # a cloud model is never loaded here
        return _passed_on(model)
    sized = _sized(model, size or _OLLAMA_WINDOW, images="vision" in shown.get("capabilities", ()))
    return replace(sized, limit_guessed=not size)


async def _litellm(transport: Transport, root: str, model: Model, entry: Json) -> Model:
    listed = (await _ask(transport, f"{root}/model/info"))["data"]
    info = {entry["model_name"]: entry["model_info"] for entry in listed}[model.id]
    output, images = info.get("max_output_tokens"), info.get("supports_vision")
    model, window = _passed_on(model), info.get("max_input_tokens")
    return _sized(model, window, output, shared=False, images=images) if window else model
