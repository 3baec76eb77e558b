"""The one exception that users are meant to read."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message is one sentence that names the cause."""

    def _render_traceback_(self) -> list[str]:
        """Jupyter shows this in place of a traceback."""
        return [str(self)]
