"""Text made fit for a message."""


def one_line(text: str) -> str:
    """`text` with line breaks, terminal codes and other control characters spelt out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
