"""The one exception that users are meant to read."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one sentence that names the cause."""
