"""The conversation as blocks, and a window onto them that draws only what is in sight."""
