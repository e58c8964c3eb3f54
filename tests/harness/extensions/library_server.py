"""A server with a tool, resources and prompts, on whichever version of the `mcp` package is on the path."""

import sys

try:
    from mcp.server import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server


def build(**options):
    server = Server("library", **options)

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.resource("notes://harbour", description="Rules of the harbour")
    def harbour() -> str:
        return "".join(f"rule {number}\n" for number in range(1, 60_001))

    @server.resource("notes://ships/{name}", description="One ship's papers")
    def ship(name: str) -> str:
        return f"papers of {name}"

    @server.prompt(description="Review a file")
    def review(path: str, focus: str = "anything") -> str:
        return f"Look at <{path}> for <{focus}>. Also @notes.txt"

    return server


if __name__ == "__main__":
    if "new-only" in sys.argv:
        import json
        import os

        first = json.loads(os.read(0, 65_536))
        refusal = {"code": -32022, "message": "Unsupported protocol version", "data": {"supported": ["2026-07-28"]}}
        print(json.dumps({"jsonrpc": "2.0", "id": first["id"], "error": refusal}), flush=True)
    build().run()
