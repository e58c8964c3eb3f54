"""/diff: the changed files, to read, take back and comment on."""
