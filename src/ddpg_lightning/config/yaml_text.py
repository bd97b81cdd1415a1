"""YAML as people type it, within stated limits."""

import copy
import functools
import re
from pathlib import Path
from typing import Any

import yaml

from ddpg_lightning.errors import InputError

MAX_BYTES = 256 * 1024
MAX_NODES = 10_000
MAX_DEPTH = 20
LARGE_DATA_REMEDY = "Keep large data in a file and pass its path, or close over it in a factory."
TOO_LARGE = f"past the limit of {MAX_NODES:,} keys and values or 256 KiB. {LARGE_DATA_REMEDY}"
TOO_DEEP = f"is past the limit of {MAX_DEPTH} levels of nesting"

# YAML 1.1 reads 1e6 as text, 010 as 8, 1:30 as 90 and 2024-01-01 as a date. These rules do not.
DIGITS = r"[0-9]+(?:_[0-9]+)*"
PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"true|True|TRUE|false|False|FALSE|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF",
    "int": rf"[-+]?{DIGITS}",
    "float": rf"[-+]?(?:{DIGITS}(?:\.(?:{DIGITS})?)?|\.{DIGITS})(?:[eE][-+]?[0-9]+)?"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)",
    "merge": r"<<",
}


class Loader(yaml.SafeLoader):
    """Checks a document's size, with its aliases expanded, before building any value."""

    nodes_read = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.nodes_read += 1
        if self.nodes_read > MAX_NODES:  # without reading the rest
            raise yaml.MarkedYAMLError(problem=TOO_LARGE)
        return super().compose_node(parent, index)

    def construct_document(self, node: yaml.Node) -> Any:
        pending, count, characters = [(node, 1)], 0, 0
        while pending:
            each, depth = pending.pop()
            children = each.value
            if isinstance(each, yaml.ScalarNode):
                children, characters = [], characters + len(each.value)
            elif isinstance(each, yaml.MappingNode):
                refuse_duplicate_keys(each)
                children = [child for pair in each.value for child in pair]
            pending += [(child, depth + 1) for child in children]
            count += len(children)
            if depth > MAX_DEPTH:
                raise RecursionError
            if count >= MAX_NODES or characters > MAX_BYTES:
                raise yaml.MarkedYAMLError(problem=TOO_LARGE)
        return super().construct_document(node)


def refuse_duplicate_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        name = key.value if isinstance(key, yaml.ScalarNode) else key
        if name in seen:
            problem = f"duplicate key '{name}'"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        seen.add(name)


class Dumper(yaml.SafeDumper):
    """Quotes any text that this Loader, or a YAML 1.1 reader, would take for something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_items(self, items: list) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)

    def represent_text(self, text: str) -> yaml.Node:
        # Only double quotes keep every line break and control character as it is.
        style = None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)


Loader.yaml_implicit_resolvers = {}
for kind, pattern in PLAIN_SCALARS.items():
    for side in (Loader, Dumper):
        side.add_implicit_resolver(f"tag:yaml.org,2002:{kind}", re.compile(f"(?:{pattern})$"), None)
Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value))
Dumper.add_representer(list, Dumper.represent_items)
Dumper.add_representer(str, Dumper.represent_text)
Dumper.add_multi_representer(str, Dumper.represent_text)


@functools.lru_cache(maxsize=256)  # one command reads its preset and its config several times
def loaded(text: str | bytes) -> Any:
    return yaml.load(text, Loader)


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Plain data. `source` names the text in an error."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_BYTES // 1024} KiB")
    try:
        return copy.deepcopy(loaded(text))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        if error.problem_mark and "\xa0" in (error.problem_mark.buffer or ""):
            problem += ". It holds a no-break space, as pasted text often does; type a plain one."
        raise InputError(f"{source}{line}: {problem}") from None
    except RecursionError:
        raise InputError(f"{source} {TOO_DEEP}, or an alias contains itself") from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{source} is not UTF-8 text (at position {error.position}). Save it as UTF-8."
        ) from None
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"{source} holds a value that cannot be read: {error}") from None


def read_yaml(path: Path) -> dict[Any, Any]:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    data = parse_yaml(content, str(path))
    if data is not None and not isinstance(data, dict):
        raise InputError(f"{path} must hold 'key: value' lines, with a space after each colon")
    return data or {}


def dump_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=100)
