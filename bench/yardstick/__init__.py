"""Measures terminal coding agents side by side, through their real interfaces. See docs/benchmarks.md."""
