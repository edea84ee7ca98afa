"""The error for anything that the user can put right."""


class InputError(ValueError):
    """Bad data, settings or files. The message is one line: the cause, then the cure."""
