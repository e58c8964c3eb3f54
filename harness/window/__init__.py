"""What enters the window, and what leaves it."""
