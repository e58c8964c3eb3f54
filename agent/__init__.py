"""The vocabulary and the loop."""
