"""CPU that the client spends on sending one long request by each route: `python -m bench.routes`."""

import asyncio
import json
import os
import statistics
import time

import httpx2

from agent import network
from agent.providers import routes
from agent.providers.sdk import Address, Client

REQUESTS = 30
MADE_UP = {
    "AWS_ACCESS_KEY_ID": "id",
    "AWS_SECRET_ACCESS_KEY": "secret",
    "AWS_REGION": "region",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLOUD_ML_REGION": "global",
    "ANTHROPIC_VERTEX_PROJECT_ID": "project",
}


async def answer(chooser: object, request: httpx2.Request) -> httpx2.Response:
    return httpx2.Response(200)


async def measure(client: Client, body: bytes) -> float:
    spent = []
    for _ in range(REQUESTS):
        began = time.process_time()
        await (await client.post("/v1/messages", body, {})).aclose()
        spent.append(time.process_time() - began)
    return statistics.median(spent)


def main() -> None:
    for name in [name for name in os.environ if name.startswith(("AWS_", "ANTHROPIC_"))]:
        del os.environ[name]
    os.environ |= MADE_UP
    setattr(network.ProxyChooser, "handle_async_request", answer)  # noqa: B010  # nothing leaves the process
    messages = [{"role": "user", "content": [{"type": "text", "text": f"{n} " + "word\n" * 210}]} for n in range(600)]
    body = json.dumps({"model": "claude", "stream": True, "messages": messages}).encode()
    print(f"{len(messages)} messages, {len(body):,} bytes; median of {REQUESTS}")
    for route in (routes.Anthropic(), routes.Foundry(), routes.Vertex(), routes.Mantle(), routes.Bedrock()):
        signs = isinstance(route, routes.Mantle | routes.Bedrock)
        client = Client(Address(route, "http://127.0.0.1:1", (lambda: None) if signs else (lambda: "key")))
        print(f"{type(route).__name__:10} {asyncio.run(measure(client, body)) * 1000:5.1f} ms")


if __name__ == "__main__":
    main()
