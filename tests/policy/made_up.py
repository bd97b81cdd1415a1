import numpy as np

from ddpg_lightning.config.schema import EnvConfig, PolicyConfig
from ddpg_lightning.envs.spaces.actions import action_adapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.policy.memory import PolicyMemory
from ddpg_lightning.policy.operations import Operation
from ddpg_lightning.policy.policy import Policy, Seen
from tests.envs.kinds import ACTIONS, OBSERVATIONS


def made_up_policy(observation_kind, action_kind, **settings):
    """Random weights, in every kind of operation."""
    space, shown = OBSERVATIONS[observation_kind]
    observations, actions = ObservationAdapter(space), action_adapter(ACTIONS[action_kind][0])
    samples = np.array([observations.flatten(shown[index]) for index in (0, 1, 1, 0, 0, 0, 1)])
    rng, stack = np.random.default_rng(0), settings.get("stack", 1)
    memory = PolicyMemory(PolicyConfig(**settings), observations, actions)
    spread = np.ptp(samples, axis=0)
    scaling = samples[0], np.divide(1, spread, out=0 * spread, where=spread > 0)

    def draw(*shape):
        return rng.normal(0, 0.4, shape).astype(np.float32)

    operations = [
        Operation(
            "affine",
            tuple(np.tile(np.append([0.5] * memory.context_size, each), stack) for each in scaling),
        ),
        Operation("linear", (draw(memory.input_size, 9), draw(9))),
        Operation("layer_norm", (5 * draw(9), draw(9), np.float32([1e-5]))),
        Operation("hardswish"),
        Operation("append", source=2),
        Operation("relu"),
        Operation("linear", (draw(18, actions.size), draw(actions.size))),
        Operation("tanh"),
    ]
    seen = Seen(samples.min(axis=0), samples.max(axis=0), samples)
    return Policy(
        operations, observations, actions, EnvConfig("Made-v0"), PolicyConfig(**settings), seen
    )
