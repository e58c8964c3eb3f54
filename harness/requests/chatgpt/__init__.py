"""Continue with ChatGPT: signing in, and keeping the login alive."""
