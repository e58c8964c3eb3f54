"""Versions of files and refs, who made them, merging and restoring: for undo and worktrees alike."""
