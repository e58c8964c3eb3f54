"""The box that the user types in."""
