"""What a session can do beyond its loop. No feature imports another: assembly hands each what it needs."""
