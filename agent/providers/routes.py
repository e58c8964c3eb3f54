"""How each kind of endpoint is reached: which of the SDKs' clients, with what credentials, and in what framing."""

import asyncio
import functools
import importlib
import logging
import os
import re
from typing import Any, Literal

import msgspec

from agent.messages import Json
from agent.provider import ProviderError

Vendor = Literal["anthropic", "openai"]
# Up to Opus 4.6. On Bedrock they refuse the version of the API that the SDK asks for.
_OLDER_CLAUDE = re.compile(r"claude-(?:3|[a-z]+-4-(?:[0-6]\b|20\d{6}))|-v\d+(?::\d+)?$")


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


class Anthropic(Route):
    vendor, client = "anthropic", "AsyncAnthropic"


class MessagesGateway(Anthropic):
    """Some read a key only from its older header. A bearer token does not belong there, and the user's own wins."""

    def arguments(self, base_url: str, key: str | None) -> Json:
        is_key = key and key != os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
        is_taken = "x-api-key" in os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").lower()
        older = {"x-api-key": key} if is_key and not is_taken else {}
        return super().arguments(base_url, key) | {"default_headers": older}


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

    def payload(self, body: bytes) -> Json:
        payload = super().payload(body)
        if _OLDER_CLAUDE.search(payload["body"].get("model", "")):
            payload["body"]["anthropic_version"] = "bedrock-2023-05-31"
        return payload


class Mantle(Route):
    vendor, client = "anthropic", "AsyncAnthropicBedrockMantle"
    finds_credentials = True

    def arguments(self, base_url: str, key: str | None) -> Json:
        if not key:
            _need("boto3", "bedrock", "Without a key, this endpoint")
        return _aws(base_url, key)


class Vertex(_ModelInPath):
    vendor, client = "anthropic", "AsyncAnthropicVertex"
    finds_credentials = True

    def arguments(self, base_url: str, key: str | None) -> Json:
        _need("google.auth.transport.requests", "vertex")
        if not (project := os.environ.get("ANTHROPIC_VERTEX_PROJECT_ID") or os.environ.get("GOOGLE_CLOUD_PROJECT")):
            raise ProviderError("invalid", "Set ANTHROPIC_VERTEX_PROJECT_ID to your Google Cloud project")
        return {"base_url": base_url or None, "project_id": project}


class _Microsoft(Route):
    """A resource's key, an Entra token or, given neither, a token for whoever Azure's own tools would find."""

    finds_credentials = True
    key_headers: tuple[str, ...]
    scope: str  # of a token

    def auth(self, key: str) -> dict[str, str]:
        return super().auth(key) if _is_entra_token(key) else dict.fromkeys(self.key_headers, key)

    def _credentials(self, key: str | None) -> Json:
        if key:
            return {"azure_ad_token_provider": lambda: key} if _is_entra_token(key) else {"api_key": key}
        identity = _need("azure.identity", "azure", "Without a key, this endpoint")
        logging.getLogger("azure").addHandler(logging.NullHandler())  # or its warnings are printed over the screen
        token = identity.get_bearer_token_provider(identity.DefaultAzureCredential(), self.scope)  # it renews too
        return {"azure_ad_token_provider": functools.partial(asyncio.to_thread, token)}


class Foundry(_Microsoft):
    vendor, client = "anthropic", "AsyncAnthropicFoundry"
    key_headers, scope = ("x-api-key", "api-key"), "https://ai.azure.com/.default"

    def arguments(self, base_url: str, key: str | None) -> Json:
        return self._credentials(key) | {"base_url": base_url or None}


class Azure(_Microsoft):
    vendor, client = "openai", "AsyncAzureOpenAI"
    key_headers, scope = ("api-key",), "https://cognitiveservices.azure.com/.default"

    def arguments(self, base_url: str, key: str | None) -> Json:
        if not base_url:
            raise ProviderError("invalid", "Set AZURE_OPENAI_ENDPOINT, such as https://NAME.openai.azure.com")
        # The portal shows the address with several endings, and the dated versions of the API lack today's fields.
        root = base_url.partition("/openai/")[0].removesuffix("/openai")
        return self._credentials(key) | {"base_url": f"{root}/openai/v1", "api_version": "v1"}


def _aws(base_url: str, key: str | None) -> Json:
    """Without a key the client signs, with whatever credentials AWS's own tools would find."""
    return {"base_url": base_url or None, "api_key": key}


def _is_entra_token(key: str) -> bool:
    """It is a JSON Web Token, and a resource's key has no dots."""
    return key.count(".") == 2


async def _pass_on(request: Any, call_next: Any) -> Any:
    return await call_next(request)


def _need(module: str, extra: str, who: str = "This endpoint") -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        said = f"{who} needs more packages: install Plimsoll again as plimsoll-agent[{extra}]"
        raise ProviderError("invalid", said) from None
