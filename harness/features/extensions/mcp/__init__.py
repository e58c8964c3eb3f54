"""MCP servers behind one small tool. Only `client`, `listings` and `oauth` import the heavy `mcp` package."""
