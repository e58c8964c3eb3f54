"""A running session: its turns, its calls and the seams that features attach to."""
