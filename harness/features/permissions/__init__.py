"""What may run unasked, and the sandbox that it runs in."""
