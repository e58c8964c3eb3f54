"""The user's own additions: MCP servers, skills, commands and hooks."""
