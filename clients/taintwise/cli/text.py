def printable(text: str) -> str:
    """Spells out control characters, so that text from a cluster cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
