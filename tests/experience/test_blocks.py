"""A block carries all that a loss reads."""

import torch

from tests.helpers import small_parts

EARLY = "warmup_steps=0", "updates={per_episode: 0, per_step: 8}"
BOUNDED = "env.id=tests.control.plants:Heater", "env.metrics.power=sum", "require.power.max=4"


def blocks_of(*overrides, joins=False):
    parts = small_parts(*EARLY, *overrides)
    parts.agent.between_blocks = (lambda: None) if joins else None
    return list(parts.dataset)


def test_a_plain_block_has_no_optional_part():
    block = blocks_of()[0]
    assert block.transitions.rewards.shape == (32, 64)
    assert block.transitions[6:] == (None, None, None)
    assert (block.with_costs, block.single_steps, block.update_priorities) == (None, None, None)


def test_costs_come_with_their_transitions():
    block = blocks_of(*BOUNDED)[0]
    assert block.with_costs is block.transitions
    assert (block.transitions.costs.shape, block.multipliers) == ((32, 64, 1), (0.3,))


def test_short_blocks_come_joined_and_split_into_the_same_parts():
    settings = *BOUNDED, "soft_update.every=3", "critics.embedding=4"
    joined, apart = blocks_of(*settings, joins=True)[0], blocks_of(*settings)[:21]
    assert (joined.updates, len(joined.single_steps.rewards)) == (63, 31)
    assert [each.first_update for each in apart] == list(range(0, 63, 3))
    assert [len(each.single_steps.rewards) for each in apart[:4]] == [1, 2, 1, 2]
    for name in "transitions", "with_costs", "single_steps":
        together = torch.cat([getattr(each, name).observations for each in apart])
        assert torch.equal(together, getattr(joined, name).observations)


def test_priorities_follow_the_errors_that_are_reported():
    parts = small_parts(*EARLY, "replay.priority=1")
    block = next(iter(parts.dataset))
    block.update_priorities(1.0 + 1000 * (block.transitions.indices == 7))
    priorities = parts.dataset.store.priorities.steps.arrays["priority"]
    assert (priorities[7], priorities[8]) == (4, 1)
