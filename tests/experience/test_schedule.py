import numpy as np
import pytest
import pytorch_lightning as pl
import torch

from tests.helpers import fit, small_parts

COUNTER = [
    "env.id=tests.toys:Counter",
    "warmup_steps=0",
    "updates.per_episode=0",
    "evaluation.every_steps=1000",
    "critics.bins=null",  # their first block sets the starting values, in the targets too
]


class Diary(pl.Callback):
    """Notes each block as (steps collected, updates in it, whether the targets then moved)."""

    def __init__(self, dataset):
        self.dataset, self.blocks, self.actor_moved = dataset, [], []

    def on_train_batch_start(self, trainer, agent, *_):
        self.before = agent.target_critics.weights.clone(), agent.actor.weights.clone()

    def on_train_batch_end(self, trainer, agent, outputs, block, index):
        moved = not torch.equal(self.before[0], agent.target_critics.weights)
        self.blocks.append((self.dataset.steps, block.updates, moved))
        self.actor_moved.append(not torch.equal(self.before[1], agent.actor.weights))


def diary_of(*overrides):
    parts = small_parts(*overrides)
    diary = Diary(parts.dataset)
    fit(parts, diary)
    return diary


def test_delayed_updates_follow_the_episode_and_the_gap_runs_across_episodes():
    diary = diary_of(*COUNTER, "algorithm=delay_ddpg", "soft_update.every=4", "stop.max_episodes=3")
    assert diary.blocks == [
        (5, 4, True),
        (5, 1, False),
        (10, 3, True),
        (10, 2, False),
        (15, 2, True),
        (15, 3, False),
    ]


def test_ddpg_updates_after_each_step():
    diary = diary_of(*COUNTER, "algorithm=ddpg", "stop.max_episodes=2")
    assert diary.blocks == [(step, 1, True) for step in range(1, 11)]


def test_a_cycle_of_steps_runs_across_episodes():
    settings = ["algorithm=ema_ddpg", "updates.every_steps=4", "soft_update.every=4"]
    diary = diary_of(*COUNTER, *settings, "stop.max_episodes=3")
    assert diary.blocks == [(4, 4, True), (8, 4, True), (12, 4, True)]


def test_the_warm_up_earns_no_updates_and_the_rate_is_a_setting():
    settings = ["warmup_steps=7", "updates.per_step=2", "soft_update.every=100"]
    diary = diary_of(*COUNTER, *settings, "stop.max_episodes=3")
    assert diary.blocks == [(10, 6, False), (15, 10, False)]


def test_the_warm_up_ends_early_when_episodes_are_short():
    settings = ["warmup_steps=1000", "warmup_episodes=2", "soft_update.every=100"]
    diary = diary_of(*COUNTER, *settings, "stop.max_episodes=4")
    assert diary.blocks == [(15, 5, False), (20, 5, False)]


@pytest.mark.parametrize(("length", "updates"), [(2, 8), (20, 40), (50, 50)])
def test_a_short_episode_is_topped_up_within_a_limit(length, updates):
    settings = [f"env.kwargs.length={length}", "updates.per_episode=40", "soft_update.every=1000"]
    diary = diary_of(*COUNTER, *settings, f"warmup_steps={length}", "stop.max_episodes=3")
    assert diary.blocks == [(2 * length, updates, False), (3 * length, updates, False)]


def test_updates_wait_no_longer_than_the_limit():
    settings = ["env.kwargs.length=25", "updates.max_wait=10", "soft_update.every=100"]
    diary = diary_of(*COUNTER, *settings, "stop.max_episodes=1")
    assert diary.blocks == [(10, 10, False), (20, 10, False), (25, 5, False)]


@pytest.mark.parametrize("backend", ["torch", "fused"])
def test_the_actors_turn_is_counted_across_episodes(backend):
    settings = ["env.kwargs.length=1", "actor.every=3", f"backend={backend}"]
    diary = diary_of(*COUNTER, *settings, "stop.max_episodes=6")
    assert diary.actor_moved == [False, False, True] * 2


def test_each_slow_copy_moves_at_its_own_rate():
    rates = ["soft_update.tau=0.2", "soft_update.actor_tau=0.1", "ema.tau=0.5", "ema.share=0.5"]
    one_block = ["soft_update.every=5", "stop.max_episodes=1", "actor.learning_rate=1e-3"]
    parts = small_parts(*COUNTER, *rates, *one_block)
    agent = parts.agent
    actor, critics = agent.actor.weights.clone(), agent.critics.weights.clone()
    fit(parts)
    for slow, start, online, rate in [
        (agent.target_actor, actor, agent.actor, 0.1),
        (agent.target_critics, critics, agent.critics, 0.2),
        (agent.ema_critics, critics, agent.critics, 0.5),
    ]:
        moved = online.weights - start
        assert moved.abs().max() > 1e-3
        torch.testing.assert_close(slow.weights - start, rate * moved, atol=1e-6, rtol=0)


def stored_rows(*overrides):
    """(observation, next observation, reward, discount) of one episode of Counter."""
    dataset = small_parts(*COUNTER, "gamma=0.5", *overrides).dataset
    list(dataset)
    stored = dataset.sampler().transitions(np.arange(len(dataset.store.replay)))
    return np.column_stack([*stored[:2], stored.rewards, stored.discounts]).tolist()


@pytest.mark.parametrize("schedule", ["updates.every_steps=null", "updates.every_steps=1"])
@pytest.mark.parametrize(
    ("ending", "last_discounts"),
    [
        (["env.kwargs.length=4"], [0.125, 0.25, 0.5]),
        (["env.max_episode_steps=4"], [0.125, 0.25, 0.5]),
        (["env.kwargs={length: 4, terminates: true}"], [0, 0, 0]),
    ],
)
def test_a_time_limit_bootstraps_and_a_termination_does_not(schedule, ending, last_discounts):
    assert stored_rows(schedule, *ending, "target.n_step=1") == [
        [0, 1, 1, 0.5],
        [1, 2, 2, 0.5],
        [2, 3, 3, 0.5],
        [3, 4, 4, last_discounts[2]],
    ]
    assert stored_rows(schedule, *ending, "target.n_step=3") == [
        [0, 3, 2.75, 0.125],
        [1, 4, 4.5, last_discounts[0]],
        [2, 4, 5, last_discounts[1]],
        [3, 4, 4, last_discounts[2]],
    ]
