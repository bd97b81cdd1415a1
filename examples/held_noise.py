"""A noise process of your own: Gaussian noise that keeps each draw for several steps.

python train.py env.id=Pendulum-v1 noise.name=examples.held_noise:HeldNoise noise.args.hold=8
"""


class HeldNoise:
    def __init__(self, action_size, rng, sigma: float = 0.3, hold: int = 4):
        # Draw only from `rng`: it is seeded and checkpointed, so runs repeat and resume exactly.
        self.action_size, self.rng, self.sigma, self.hold = action_size, rng, sigma, hold

    def reset(self):
        self.steps = 0

    def sample(self):
        if self.steps % self.hold == 0:
            self.value = self.rng.normal(0, self.sigma, self.action_size)
        self.steps += 1
        return self.value
