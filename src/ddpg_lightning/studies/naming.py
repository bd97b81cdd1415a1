"""Users' text made fit for a folder name."""

import hashlib
import re

_LONGEST_NAME = 80


def folder_name(text: str) -> str:
    """`text` where any file system takes it as one plain name; else a likeness with a hash."""
    name = re.sub(r"[^A-Za-z0-9._=,+-]+", "_", text)[:_LONGEST_NAME].strip("._-")
    if name and name == text:
        return name
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:6]
    return f"{name}-{digest}".lstrip("-")
