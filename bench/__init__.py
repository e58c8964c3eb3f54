"""Benchmarks behind the published figures."""
