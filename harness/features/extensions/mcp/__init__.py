"""MCP servers behind one small tool. Only `link` imports the heavy `mcp` package."""
