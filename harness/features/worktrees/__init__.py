"""Git worktrees: one for a whole session, and one for each subagent that writes beside others."""
