"""`robust` with one part taken out, or one of the sources' parts put in."""

from collections.abc import Iterator

from learning_parts.experiments import Trial
from learning_parts.tasks import TASKS

SEEDS = range(100, 105)
STEP_BUDGETS = {
    "LunarLanderContinuous-v3": 80_000,
    "Pendulum-v1": 20_000,
    "MountainCarContinuous-v0": 30_000,
    "MountainCar-v0": 30_000,
    "CartPole-v1": 30_000,
}
DISCRETE = ("MountainCar-v0", "CartPole-v1")
VARIANTS = {
    "robust": "",
    "no uniform actions": "noise.uniform_share=0",
    "no recent sampling": "replay.name=uniform",
    "one noise size": "noise.sigma_octaves=0",
    "no correlated noise": "noise.correlations=[0]",
    "no saturation penalty": "actor.saturation_penalty=0",
    "no target smoothing": "target.smoothing=0",
    "uniform warm-up": "noise.warmup=uniform",
    "no LayerNorm": "network.layer_norm=false",
    "no observation scaling": "scaling.observations=false",
    "no reward scaling": "scaling.reward_size=null",
    "one critic": "critics.count=1",
    "1-step returns": "target.n_step=1",
    "actor on every update": "actor.every=1",
    "no extra updates": "updates.per_episode=0",
    "argmax, no redraw": "noise.discrete=argmax",
    "no delay": "updates.every_steps=1 soft_update.every=1 soft_update.tau=0.005",
    "with EMA": "ema.share=0.5",
    "with eq. 16": "loss.name=consensus",
    "with learned weights": "loss.name=consensus loss.learn_weights=true",
    "with dual replay": "replay.dual.enabled=true",
}


def trials() -> Iterator[Trial]:
    for variant, overrides in VARIANTS.items():
        for env, steps in STEP_BUDGETS.items():
            if env in DISCRETE or "noise.discrete" not in overrides:
                settings = [*overrides.split(), f"stop.max_steps={steps}"]
                yield from (Trial(variant, TASKS[env].path, settings, seed) for seed in SEEDS)
