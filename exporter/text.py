"""Formatting for people, and keeping text from outside harmless in a terminal."""


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def duration(seconds: float) -> str:
    """Three significant figures in the handiest unit: 250 µs, 12.5 ms, 1.38 s, 750 s."""
    for scale, unit in ((1e6, "µs"), (1e3, "ms"), (1.0, "s")):
        if abs(seconds) * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}" if seconds else "0 s"
    return f"{seconds:.0f} s"
