"""The terminal interface: sends commands to a session and draws its events."""
