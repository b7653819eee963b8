"""The sandbox's failures. This module needs nothing from the `sandbox` extra."""


class SandboxError(Exception):
    """A failure whose message is fit to show to the user as it is."""


class ApiError(SandboxError):
    """The API server refused a request."""

    def __init__(self, request: str, status: int, message: str) -> None:
        super().__init__(f"{request}: {status} {message}")
        self.status = status
        self.message = message
