"""The names of folders that tools fill. Scans skip them. A name never justifies deleting one."""

GENERATED = frozenset({"node_modules", "site-packages", "__pycache__", ".tox", ".nox", ".mypy_cache", ".ruff_cache"})
