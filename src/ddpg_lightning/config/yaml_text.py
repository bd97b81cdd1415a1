"""YAML as people type it, within stated limits."""

import re
from pathlib import Path
from typing import Any

import yaml

from ddpg_lightning.errors import InputError

MAX_BYTES = 256 * 1024
MAX_NODES = 10_000
MAX_DEPTH = 20
LARGE_DATA_REMEDY = "Keep large data in a file and pass its path, or close over it in a factory."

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
    """Counts what it reads, aliases at their full size, and stops at the first limit passed."""

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self.depth = self.nodes = self.characters = 0
        self.finished: set[yaml.Node] = set()

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark
        is_alias = self.check_event(yaml.AliasEvent)
        self.depth += 1
        self.check_limits(self.depth, mark)
        node = super().compose_node(parent, index)
        assert node is not None
        if is_alias and node not in self.finished:
            raise yaml.MarkedYAMLError(problem="an alias contains itself", problem_mark=mark)
        self.count(node, self.depth, mark, with_children=is_alias)
        if isinstance(node, yaml.MappingNode):
            refuse_duplicate_keys(node)
        self.finished.add(node)
        self.depth -= 1
        return node

    def count(self, node: yaml.Node, depth: int, mark: Any, with_children: bool) -> None:
        self.nodes += 1
        if isinstance(node, yaml.ScalarNode):
            self.characters += len(node.value)
        self.check_limits(depth, mark)
        if with_children and not isinstance(node, yaml.ScalarNode):
            for item in node.value:
                for child in item if isinstance(item, tuple) else [item]:
                    self.count(child, depth + 1, mark, with_children)

    def check_limits(self, depth: int, mark: Any) -> None:
        for used, limit, unit in [
            (depth, MAX_DEPTH, "levels of nesting"),
            (self.nodes, MAX_NODES, "keys and values"),
            (self.characters, MAX_BYTES, "characters"),
        ]:
            if used > limit:
                problem = f"past the limit of {limit:,} {unit}, with aliases expanded"
                problem += f". {LARGE_DATA_REMEDY}" if limit == MAX_NODES else ""
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def refuse_duplicate_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                problem = f"duplicate key '{key.value}'"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)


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


def parse_yaml(text: str | bytes, source: str) -> Any:
    """`source` names the text in an error."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_BYTES // 1024} KiB")
    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        if error.problem_mark and "\xa0" in (error.problem_mark.buffer or ""):
            problem += ". It holds a no-break space, as pasted text often does; type a plain one."
        raise InputError(f"{source}{line}: {problem}") from None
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
