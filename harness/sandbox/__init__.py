"""The OS sandbox around commands: what it shows, how each system enforces that, and what to say when it bites."""
