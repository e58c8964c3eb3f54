"""Reading a command, the rules, and the judge. Nothing here changes anything."""
