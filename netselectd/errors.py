"""The one exception that reaches users as a message instead of a traceback."""


class UserError(Exception):
    """Something that the user can put right. The message is one line and names the cause."""
