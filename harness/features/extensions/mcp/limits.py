"""How long Plimsoll waits for a server, and how much it takes from one."""

HEAD_START_S = 3  # for Plimsoll's own start-up: servers that boot beside it take its cores
CONNECT_S = 60  # `npx` and `uvx` may first have to download the server
PATIENCE_S = 10  # a search does not wait longer for one slow server
LAST_WORDS_S = 0.5  # for the exit code and stderr of a server that has hung up
MESSAGE_BYTES = 64_000_000  # a message is held whole in memory, several times over
STDERR_BYTES = 2_000  # the end of a traceback
TOOL_PAGES = 100  # ends a listing that never would
OFFER_PAGES = 5  # a server may list every row of a database as a resource
SIGN_IN_S = 600  # as long as an authorisation request lasts
