"""Git worktrees: one for a whole task, and one for each subagent that writes beside others."""
