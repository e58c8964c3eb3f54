"""`plimsoll report --html`: one session as a page that needs no script and no network."""
