"""The user's own controller, named as `module:callable`."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from ddpg_lightning.config.plugins import find_callable, named
from ddpg_lightning.envs.spaces.actions import ActionAdapter
from ddpg_lightning.errors import InputError, RunError, UserCodeError

Controller = Callable[[Any], Any]
FORMS = (
    "It must take no arguments and return a callable from observation to action, as a class with "
    "__call__ does, or be a plain function of the observation."
)


class ControllerMaker:
    """Makes a new controller for each episode, since a controller such as a PID has state.

    One that is built already is copied.
    """

    def __init__(self, controller: Any, key: str) -> None:
        name = named(controller)
        if not isinstance(name, str) or ":" not in name:
            raise InputError(f"{key} must be module:callable; got {name!r:.60}")
        self.name, self.key = name, key
        self.found = find_controller(name, key)
        # An object may take *args, as a torch module does, and is still no factory.
        is_object = not (inspect.isclass(self.found) or inspect.isroutine(self.found))
        takes_either = is_object and not isinstance(self.found, partial) and takes(self.found, None)
        self.is_factory = takes(self.found) and not takes_either
        if not self.is_factory and (inspect.isclass(self.found) or not takes(self.found, None)):
            raise InputError(f"{key}: {name} is no controller. {FORMS}")

    def __call__(self, actions: ActionAdapter) -> Controller:
        controller = (
            self.guarded(self.found) if self.is_factory else self.guarded(copy.deepcopy, self.found)
        )
        if not callable(controller):
            raise InputError(f"{self.key}: {self.name}() gives nothing to call. {FORMS}")

        def act(observation: Any) -> Any:
            try:
                return actions.conformed(self.guarded(controller, observation))
            except ValueError as error:
                raise RunError(f"the controller {self.name} gave {error}") from None

        return act

    def guarded(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise UserCodeError(f"the controller {self.name} raised {error!r}") from error


def find_controller(name: str, key: str) -> Callable[..., Any]:
    """Imports a controller. `module:Class.method` stands for that method of a new instance."""
    found, (owner_name, _, method) = find_callable(name, key), name.rpartition(".")
    if ":" in owner_name and inspect.isfunction(found):
        owner = find_callable(owner_name, key)
        if inspect.getattr_static(owner, method, None) is found and inspect.isclass(owner):
            return lambda: getattr(owner(), method)
    return found


def takes(function: Callable[..., Any], *arguments: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True
