"""A stdio MCP server for what the real ones will not do: offer 200 tools, change, hang and die."""

import json
import os
import random
import sys
import time

NAMES = ["mirror", "reply", "die", "grow", "hang", "environment", *(f"filler_{number}" for number in range(200))]
PAGE = 80
HEARD = {}  # the parameters of each method
ODD = [{}, None, "text", {"type": "string"}, {"properties": {"a": {"type": "integer"}}}, {"properties": ["b"]}]


def call(name, arguments):
    if name == "reply":
        return arguments["result"]
    if name == "environment" and arguments.get("roots"):
        print(json.dumps({"jsonrpc": "2.0", "id": "roots", "method": "roots/list"}), flush=True)
        told = {"heard": HEARD, **json.loads(next(sys.stdin))}
        return {"content": [{"type": "text", "text": json.dumps(told)}]}
    if name == "die":
        sys.exit("out of cheese")
    if name == "grow":
        NAMES.append("newborn")
    if name == "hang":
        return None
    if arguments.get("cut"):  # as JavaScript's slice() leaves it
        return {"content": [{"type": "text", "text": "cut short \ud83d"}]}
    value = {"environment": {**os.environ, "pid": os.getpid()}, "mirror": arguments}.get(name, name)
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def answer(method, params):
    if script := os.environ.get("SCRIPT"):  # a file with the result of each method, read anew each time
        with open(script) as file:
            if method in (results := json.load(file)):
                return results[method]
    if method == "initialize":
        server = {"name": "mock", "version": "1"}
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
            "serverInfo": server,
        }
    if method == "tools/list" and os.environ.get("ODD"):
        odd = [{"name": f"odd_{at}", "inputSchema": schema, "outputSchema": []} for at, schema in enumerate(ODD)]
        return {
            "tools": [*odd, {"name": "bare"}, {"nameless": 1}, {"name": "mirror", "inputSchema": {"type": "object"}}]
        }
    if method == "tools/list":
        at = int(params.get("cursor") or 0)
        tools = [
            {
                "name": name,
                "description": f"Does {name}. " + "Some more words. " * 20,
                "inputSchema": {"type": "object"},
            }
            for name in NAMES[at : at + PAGE]
        ]
        return {"tools": tools} | ({"nextCursor": str(at + PAGE)} if at + PAGE < len(NAMES) else {})
    return call(params.get("name"), params.get("arguments") or {})


if __name__ == "__main__":
    random.shuffle(NAMES)
    if os.environ.get("BOM"):  # as a writer in .NET does
        sys.stdout.reconfigure(encoding="utf-8-sig")
    else:
        print("a banner where the protocol should be", flush=True)
    print("server noise \x1b[31m", file=sys.stderr, flush=True)
    while len(sys.argv) > 1 and not os.path.exists(sys.argv[1]):  # starts late
        time.sleep(0.02)
    for request in map(json.loads, sys.stdin):
        HEARD[request["method"]] = request.get("params")
        reply = {"error": {"code": -32601, "message": "Method not found"}}
        if os.environ.get("STRICT") and request["method"] == "server/discover":
            sys.exit("expected an initialize request")  # as servers in Rust do
        if os.environ.get("SCRIPT") or request["method"] in ("initialize", "tools/list", "tools/call"):
            reply = {"result": answer(request["method"], request.get("params") or {})}
        if "id" in request and any(reply.values()):
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
