"""Two wrappers that save time on CarRacing-v3, nearly all of whose cost is drawing."""

import gymnasium

REPEAT = 4  # policy.action_repeat


class DrawOnlyDecisions(gymnasium.Wrapper):
    """Draws no frame while an action is held. The policy sees what it would see anyway."""

    def __init__(self, env):
        super().__init__(env)
        car, draw, self.steps = env.unwrapped, env.unwrapped._render, 0
        car._render = lambda mode: (
            car.state.copy() if mode == "state_pixels" and self.steps % REPEAT else draw(mode)
        )

    def reset(self, **options):
        self.steps = 0
        return self.env.reset(**options)

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


class StopWhenLost(gymnasium.Wrapper):
    """Cuts an episode short, at a decision, after 100 steps in which it reached no new road."""

    def reset(self, **options):
        self.steps = self.rewarded_at = 0
        return self.env.reset(**options)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        if reward > 0:
            self.rewarded_at = self.steps
        is_lost = self.steps - self.rewarded_at >= 100 and self.steps % REPEAT == 0
        return observation, reward, terminated, truncated or is_lost, info
