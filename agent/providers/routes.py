"""How each kind of endpoint is reached: which of the SDKs' clients, with what credentials, and in what framing."""

import importlib
import os
from typing import Any, Literal

import msgspec

from agent.messages import Json
from agent.provider import ProviderError

Vendor = Literal["anthropic", "openai"]


class Route:
    """A bearer key and the body as it was encoded. The clouds' routes depart from that."""

    vendor: Vendor
    client: str  # the name of the SDK's class
    finds_credentials = False  # given no key, the client looks for them as it sends

    def arguments(self, base_url: str, key: str | None) -> Json:
        """For the client. Called on the loader thread."""
        return {"base_url": base_url, "api_key": key or "none"}  # with no key, the SDK would look for its vendor's

    def auth(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def payload(self, body: bytes) -> Json:
        """For the client's `post`."""
        return {"content": body}

    def framing_errors(self) -> tuple[type[Exception], ...]:
        """What the client raises for a damaged stream, apart from HTTP's errors."""
        return ()


class Anthropic(Route):
    vendor, client = "anthropic", "AsyncAnthropic"


class OpenAI(Route):
    vendor, client = "openai", "AsyncOpenAI"


class _ModelInPath(Route):
    """The client moves the model's id from the body to the path, so it has to be given the body parsed."""

    def payload(self, body: bytes) -> Json:
        return {"body": msgspec.json.decode(body)}


class Bedrock(_ModelInPath):
    vendor, client = "anthropic", "AsyncAnthropicBedrock"
    finds_credentials = True

    def arguments(self, base_url: str, key: str | None) -> Json:
        _need("boto3", "bedrock")
        # Once it has a middleware, the client turns AWS's binary stream into server-sent events.
        return _aws(base_url, key) | {"middleware": [_pass_on]}

    def framing_errors(self) -> tuple[type[Exception], ...]:
        return (importlib.import_module("botocore.eventstream").ParserError,)


class Mantle(Route):
    vendor, client = "anthropic", "AsyncAnthropicBedrockMantle"
    finds_credentials = True

    def arguments(self, base_url: str, key: str | None) -> Json:
        if not key:
            _need("boto3", "bedrock")
        return _aws(base_url, key)


class Vertex(_ModelInPath):
    vendor, client = "anthropic", "AsyncAnthropicVertex"
    finds_credentials = True

    def arguments(self, base_url: str, key: str | None) -> Json:
        _need("google.auth.transport.requests", "vertex")
        if not (project := os.environ.get("ANTHROPIC_VERTEX_PROJECT_ID") or os.environ.get("GOOGLE_CLOUD_PROJECT")):
            raise ProviderError("invalid", "Set ANTHROPIC_VERTEX_PROJECT_ID to your Google Cloud project")
        return {"base_url": base_url or None, "project_id": project}


class Foundry(Route):
    vendor, client = "anthropic", "AsyncAnthropicFoundry"

    def arguments(self, base_url: str, key: str | None) -> Json:
        given = {"azure_ad_token_provider": lambda: key} if _is_entra_token(key) else {"api_key": key}
        return given | {"base_url": base_url or None}

    def auth(self, key: str) -> dict[str, str]:
        return super().auth(key) if _is_entra_token(key) else {"x-api-key": key, "api-key": key}


class Azure(Route):
    vendor, client = "openai", "AsyncAzureOpenAI"

    def arguments(self, base_url: str, key: str | None) -> Json:
        if not base_url:
            raise ProviderError("invalid", "Set AZURE_OPENAI_ENDPOINT, such as https://NAME.openai.azure.com")
        # The portal shows the address with several endings, and the dated versions of the API lack today's fields.
        root = base_url.partition("/openai/")[0].removesuffix("/openai")
        given = {"azure_ad_token" if _is_entra_token(key) else "api_key": key}
        return given | {"base_url": f"{root}/openai/v1", "api_version": "v1"}

    def auth(self, key: str) -> dict[str, str]:
        return super().auth(key) if _is_entra_token(key) else {"api-key": key}


def _aws(base_url: str, key: str | None) -> Json:
    """Without a key the client signs, with whatever credentials AWS's own tools would find."""
    return {"base_url": base_url or None, "api_key": key}


def _is_entra_token(key: str | None) -> bool:
    """It is a JSON Web Token, and a resource's key has no dots."""
    return (key or "").count(".") == 2


async def _pass_on(request: Any, call_next: Any) -> Any:
    return await call_next(request)


def _need(module: str, extra: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError:
        said = f"This endpoint needs more packages: install Plimsoll again as plimsoll-agent[{extra}]"
        raise ProviderError("invalid", said) from None
