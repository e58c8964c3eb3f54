"""Search over whatever is outside the window, and attached documents."""
