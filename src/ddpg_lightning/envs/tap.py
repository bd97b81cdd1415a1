"""A wrapper that shows what the user's own environment takes and gives, under all others."""

import copy
from typing import Any

import gymnasium


class Tap(gymnasium.Wrapper):
    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self.seen = copy.deepcopy(result[0])
        return result

    def step(self, action: Any) -> Any:
        self.acted_on, self.applied = self.seen, copy.deepcopy(action)
        result = self.env.step(action)
        self.seen = copy.deepcopy(result[0])
        return result
