"""Records what the agent changes in files and repositories, shows it, and takes it back."""
