"""Users' names, made distinct."""

from collections.abc import Iterable, Sequence


def distinct_names(names: Iterable[str], taken: Sequence[str] = ()) -> list[str]:
    """A name that is taken already gets an underscore at its end."""
    used = dict.fromkeys(taken)
    for name in names:
        while name in used:
            name += "_"
        used[name] = None
    return list(used)[len(taken) :]
