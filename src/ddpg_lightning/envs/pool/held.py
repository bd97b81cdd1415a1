"""What a job can reach, in the process where it runs."""

from collections.abc import Callable
from typing import Any


class Held(dict[str, Any]):
    """Simulators and other lasting objects by name, each built when it is first asked for."""

    def __init__(self, send: Callable[[Any], None] = lambda message: None) -> None:
        self.builders: dict[str, Job] = {}
        self.send = send  # tells the caller of a job how it is going

    def __missing__(self, name: str) -> Any:
        self[name] = self.builders[name](self)
        return self[name]

    def drop(self, *names: str) -> None:
        for name in names:
            if hasattr(held := self.pop(name, None), "close"):
                held.close()

    def close(self) -> None:
        self.drop(*reversed(self))


Job = Callable[[Held], Any]
