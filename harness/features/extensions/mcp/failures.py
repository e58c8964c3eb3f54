"""What went wrong with a server, in words."""

from harness.features.extensions.mcp.limits import CONNECT_S


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def explained(error: BaseException, server: str) -> str:
    error = first_cause(error)
    if hasattr(error, "challenge"):  # naming the class would import the package for a server that never started
        return f"it wants a login. The user can run /mcp login {server}, or `plimsoll mcp login {server}`"
    if isinstance(error, TimeoutError):
        return f"it did not answer in {CONNECT_S} s"
    if isinstance(error, OSError) and error.filename:
        return f"cannot run it: {error.filename}: {error.strerror}"
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"HTTP {status}"  # the error's own text holds the address, which may hold a token
    return str(error) or type(error).__name__
