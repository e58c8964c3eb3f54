"""Asks the user what the judge wants asked, and keeps the mode."""
