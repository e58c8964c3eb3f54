"""Carrying on from a session that Claude Code, Codex or pi began. Their files are only read."""
