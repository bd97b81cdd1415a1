"""Users' text made fit for a folder name."""

import hashlib
import re

_LONGEST_NAME = 80


def folder_name(text: str) -> str:
    """Returns `text` if it is a safe folder name, and otherwise a cleaned copy with a hash."""
    name = re.sub(r"[^A-Za-z0-9._=,+-]+", "_", text)[:_LONGEST_NAME].strip("._-")
    if name and name == text:
        return name
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:6]
    return f"{name}-{digest}".lstrip("-")
