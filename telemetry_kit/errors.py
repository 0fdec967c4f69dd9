"""The errors that a user can put right."""


class TkError(Exception):
    """Bad input or an unusable store. The message names the cause and, where there is one, the way out."""


class UsageError(TkError):
    """Options that make no sense, alone or together."""
