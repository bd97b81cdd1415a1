"""The work that every library is given."""

from typing import NamedTuple

ENV = "LunarLanderContinuous-v3"
WARMUP_STEPS = 1024
# As far as 16 of strict td3's moves go: 1 − (1 − 0.005)^16.
IN_BLOCKS = ["soft_update.tau=0.077", "soft_update.every=32"]


class Size(NamedTuple):
    width: int
    batch: int

    def __str__(self) -> str:
        return f"{self.width}×{self.width}, {self.batch}"


SMALL, MEDIUM, LARGE = SIZES = Size(64, 128), Size(128, 128), Size(256, 256)


UNEVALUATED = "stop.threshold=null", "evaluation.episodes=1", "evaluation.every_steps=1000000000"


def td3(size: Size, *more: str) -> list[str]:
    """Overrides for strict `td3`, which evaluates only outside the timed stretch."""
    return [
        "algorithm=td3",
        f"env.id={ENV}",
        f"network.hidden=[{size.width},{size.width}]",
        f"replay.batch_size={size.batch}",
        f"warmup_steps={WARMUP_STEPS}",
        *UNEVALUATED,
        *more,
    ]


def robust(env: str) -> list[str]:
    """With no extra updates for short episodes."""
    schedule = f"warmup_steps={WARMUP_STEPS}", "warmup_episodes=null", "updates.per_episode=0"
    return [f"env.id={env}", *schedule, *UNEVALUATED]
