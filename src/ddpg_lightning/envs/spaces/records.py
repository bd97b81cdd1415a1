"""Spaces as plain data, for files."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ddpg_lightning.envs.spaces.images import has_pixels, is_image


def space_to_record(space: Any, with_bounds: bool = True) -> dict[str, Any]:
    """Returns a space as plain data. Without bounds and dtypes, it serves only for comparing."""
    if isinstance(space, spaces.Dict):
        # Pairs, since their order is the order of flattening.
        items = [[key, space_to_record(part, with_bounds)] for key, part in space.spaces.items()]
        return {"type": "Dict", "items": items}
    if isinstance(space, spaces.Tuple):
        return {
            "type": "Tuple",
            "items": [space_to_record(part, with_bounds) for part in space.spaces],
        }
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": [int(size) for size in space.shape]}
    if isinstance(space, spaces.Box) and is_image(space) and has_pixels(space):
        return {"type": "Image", "shape": [int(size) for size in space.shape]}
    if isinstance(space, spaces.Box) and not with_bounds:
        return {"type": "Box", "shape": space.shape}
    if isinstance(space, spaces.Box):
        kind, fields = "Box", ["low", "high"]
    elif isinstance(space, spaces.Discrete):
        kind, fields = "Discrete", ["n", "start"]
    else:
        kind, fields = "MultiDiscrete", ["nvec", "start"]
    arrays = {name: np.asarray(getattr(space, name)).tolist() for name in fields}
    return {"type": kind, "dtype": space.dtype.name, **arrays}


def space_difference(first: Any, second: Any, with_bounds: bool, place: str = "") -> str | None:
    """The first part in which two spaces differ, in words that follow the space's name."""
    if space_to_record(first, with_bounds) == space_to_record(second, with_bounds):
        return None
    if isinstance(first, spaces.Dict) and isinstance(second, spaces.Dict):
        if list(first.spaces) != list(second.spaces):
            return f"{place} has the keys {list(first.spaces)}, against {list(second.spaces)}"
        parts = (
            space_difference(first[key], second[key], with_bounds, f"{place}[{key!r}]")
            for key in first.spaces
        )
        return next(filter(None, parts))
    shown = [" ".join(str(space).split())[:120] for space in (first, second)]
    return f"{place} is {shown[0]}, against {shown[1]}"


def space_from_record(record: dict[str, Any]) -> spaces.Space:
    match record:
        case {"type": "Dict", "items": items}:
            return spaces.Dict([(key, space_from_record(part)) for key, part in items])
        case {"type": "Tuple", "items": items}:
            return spaces.Tuple([space_from_record(part) for part in items])
        case {"type": "MultiBinary", "shape": shape}:
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case {"type": "Image", "shape": shape}:
            return spaces.Box(0, 255, shape, np.uint8)
        case {"type": "Box", "low": low, "high": high, "dtype": dtype}:
            return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
        case {"type": "Discrete", "n": n, "start": start, "dtype": dtype}:
            return spaces.Discrete(n, start=start, dtype=dtype)
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start, "dtype": dtype}:
            return spaces.MultiDiscrete(nvec, dtype=dtype, start=start)
    raise ValueError(f"unknown space {record!r:.60}")
