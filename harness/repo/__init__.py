"""The one gateway to git, and what is known of files on disk: stamps, locks and outside changes."""
