"""/undo, /redo, /rewind, /diff and /review."""
