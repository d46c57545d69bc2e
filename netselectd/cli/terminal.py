"""Text for a terminal: tables, and names that cannot act as control sequences."""


def printable(text: str) -> str:
    """Spells out whatever a terminal would obey instead of showing."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
