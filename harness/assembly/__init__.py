"""Opens sessions: builds what features share, and hands it to them."""
