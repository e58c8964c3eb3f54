"""The board: every session on this machine, whichever process holds it."""
