"""Tools that act on the machine. They know nothing of the window."""
