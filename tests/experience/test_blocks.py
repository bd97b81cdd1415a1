"""A block carries all that a loss reads."""

import torch

from tests.helpers import fit, small_parts

EARLY = "warmup_steps=0", "updates={per_episode: 0, per_step: 8}"
BOUNDED = "env.id=tests.control.plants:Heater", "env.metrics.power=sum", "require.power.max=4"


def blocks_of(*overrides, joins=False):
    parts = small_parts(*EARLY, *overrides)
    parts.agent.averages = list if joins else None
    return list(parts.dataset)


def test_a_plain_block_has_no_optional_part():
    block = blocks_of("critics.embedding=0")[0]
    assert block.transitions.rewards.shape == (32, 64)
    assert set(block.transitions[6:]) == {None}
    assert (block.with_costs, block.single_steps, block.update_priorities) == (None, None, None)


def test_costs_come_with_their_transitions():
    block = blocks_of(*BOUNDED)[0]
    assert block.with_costs is block.transitions
    assert (block.transitions.costs.shape, block.multipliers) == ((32, 64, 1), (0.3,))


def test_short_blocks_come_joined_and_split_into_the_same_parts():
    settings = *BOUNDED, "soft_update.every=3", "critics.embedding=4"
    joined, apart = blocks_of(*settings, joins=True)[0], blocks_of(*settings)[:21]
    assert (joined.updates, len(joined.single_steps.rewards)) == (63, 63)
    assert [each.first_update for each in apart] == list(range(0, 63, 3))
    assert [len(each.single_steps.rewards) for each in apart[:4]] == [3, 3, 3, 3]
    for name in "transitions", "with_costs", "single_steps":
        together = torch.cat([getattr(each, name).observations for each in apart])
        assert torch.equal(together, getattr(joined, name).observations)


def test_priorities_follow_the_errors_that_are_reported():
    parts = small_parts(*EARLY, "replay.priority=1")
    block = next(iter(parts.dataset))
    block.update_priorities(1.0 + 1000 * (block.transitions.indices == 7))
    priorities = parts.dataset.store.priorities.steps.arrays["priority"]
    assert (priorities[7], priorities[8]) == (4, 1)


def test_bounds_work_with_dual_replay_after_the_first_buffer_has_dropped_its_steps():
    dual = "replay.dual={enabled: true, threshold: 0, size: 1, share: 0.5}"
    parts = small_parts(
        *BOUNDED, dual, "replay.capacity=30", "target.n_step=1", "updates.per_episode=0"
    )
    before = parts.agent.state_dict()["cost_critics.weights"].clone()
    fit(parts)
    store = parts.dataset.store
    store.second_buffer.rows.arrays["indices"][:] = 0  # as if each had outlived its step
    block = parts.dataset.sampler().block(parts.agent.updates, 4)
    assert block.transitions.indices.min() < store.replay.oldest <= block.with_costs.indices.min()
    power = torch.tensor(store.replay.steps.take("measures", block.with_costs.indices.numpy()))
    torch.testing.assert_close(
        block.with_costs.costs / block.with_costs.costs.max(), (power / power.max()).float()
    )
    assert not torch.equal(before, parts.agent.state_dict()["cost_critics.weights"])
