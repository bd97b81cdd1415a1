import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ddpg_lightning.config.schema import DualReplayConfig
from ddpg_lightning.experience import columns, migration
from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.replay import Layout, RecentReplay, Replay
from ddpg_lightning.experience.sampling import n_step_transitions
from ddpg_lightning.experience.transitions import Block
from tests.helpers import batch_of, fit, small_parts

LAYOUT = Layout(observation_size=1, action_size=1)
GAMMA = 0.9

episode_lists = st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=6)


def add_numbers(replay, numbers):
    """One episode, in which each step's observation, action and reward are its number."""
    column = np.array(numbers, float)[:, None]
    replay.add(column, column, column[:, 0], column[-1] + 0.5, terminated=False)


def played(episodes, replay, n, piece=100):
    """Fills the replay, and gives what each step must yield, by a plain loop."""
    rng, stack, expected = np.random.default_rng(0), replay.layout.stack, []
    for length, terminated in episodes:
        seen, actions, rewards = (np.float32(rng.normal(size=length + k)) for k in (1, 0, 0))
        for first in range(0, length, piece):
            part, stop = slice(first, first + piece), min(first + piece, length)
            steps = seen[first:stop, None], actions[part, None], rewards[part]
            replay.add(*steps, seen[[stop]], terminated and stop == length, begins=first == 0)
        stacks = [[seen[max(0, t - k)] for k in range(stack)][::-1] for t in range(length + 1)]
        for t in range(length):
            end = min(t + n, length)
            total = sum(GAMMA ** (k - t) * rewards[k] for k in range(t, end))
            discount = 0 if terminated and end == length else GAMMA ** (end - t)
            expected.append([*stacks[t], *stacks[end], actions[t], total, discount])
    return np.array(expected)


def all_rows(replay, n):
    indices = replay.indices(np.arange(len(replay)))
    return np.column_stack(n_step_transitions(replay, indices, GAMMA, n)[:5])


@given(episode_lists, st.integers(1, 40), st.integers(1, 4), st.integers(1, 3), st.integers(1, 9))
def test_sampling_gives_what_a_plain_loop_does(episodes, capacity, n, stack, piece):
    replay = Replay(LAYOUT._replace(stack=stack), capacity, np.random.default_rng(0))
    expected = played(episodes, replay, n, piece)[-capacity:]
    assert all_rows(replay, n) == pytest.approx(expected, abs=1e-5)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "PIECE_BYTES", 16)
        loaded = Replay(replay.layout, capacity, np.random.default_rng(1))
        loaded.load_state_dict(replay.state_dict())
    assert np.array_equal(all_rows(loaded, n), all_rows(replay, n))


@given(episode_lists, st.integers(1, 40), st.integers(1, 4))
def test_the_finished_rows_of_version_1_give_back_their_steps(episodes, capacity, n):
    original = Replay(LAYOUT, capacity, np.random.default_rng(0))
    rows = played(episodes, original, n)
    ring = np.roll(rows[-capacity:], len(rows) if len(rows) > capacity else 0, axis=0)
    state = {"rows": torch.tensor(ring).float(), "added": len(rows)}
    migrated = Replay(LAYOUT, capacity, np.random.default_rng(0))
    migration.restore_replay(migrated, state | {"rng": original.rng.bit_generator.state}, GAMMA, n)
    for other_n in n, 1:
        assert all_rows(migrated, other_n) == pytest.approx(all_rows(original, other_n), abs=1e-4)


def test_a_step_of_the_lander_takes_48_bytes():
    replay = Replay(Layout(8, 2), 10**9, None)
    replay.add(np.zeros((1000, 8)), np.zeros((1000, 2)), np.zeros(1000), np.zeros(8), False)
    assert sum(array.nbytes for array in replay.steps.arrays.values()) == 48_000


@pytest.mark.parametrize(
    ("kind", "shares"), [(Replay, [0.25] * 4), (RecentReplay, [1 / 16, 3 / 16, 5 / 16, 7 / 16])]
)
def test_drawing_after_wrapping_round(kind, shares):
    replay = kind(LAYOUT, 4, np.random.default_rng(0))
    add_numbers(replay, range(6))
    drawn = n_step_transitions(replay, replay.indices(replay.draw(40_000)), GAMMA, 1)
    assert np.array_equal(drawn.indices, drawn.rewards)
    assert np.bincount(drawn.indices) / 40_000 == pytest.approx([0, 0, *shares], abs=0.01)


def second_buffer(arrivals):
    """An arrival's error is its own number."""
    first = Replay(LAYOUT, 12, np.random.default_rng(0))
    add_numbers(first, arrivals)
    second = SecondBuffer(DualReplayConfig(enabled=True), first, np.random.default_rng(1))
    second.admit(
        lambda indices: n_step_transitions(first, indices, GAMMA, 1),
        lambda batch: batch.rewards.astype(float).round(3),
    )
    return second


def test_only_errors_above_the_threshold_are_admitted():
    rows = second_buffer([0.1, 0.5, 0.4, 2.0]).rows
    assert (rows.arrays["rewards"].tolist(), rows.capacity) == ([0.5, 2.0], 3)


@pytest.mark.parametrize(
    ("error", "updates", "expected"),
    [(1, 0, 20), (1, 25_000, 10), (1, 50_000, 5), (1, 10**6, 0), (0.1, 0, 0)],
)
def test_the_second_buffers_share_halves_every_25_000_updates(error, updates, expected):
    second = second_buffer([0, error])
    block = n_step_transitions(second.first, np.zeros(300, int), GAMMA, 1)
    second.mix_into(block, 100, updates)
    assert block.rewards.reshape(3, 100).sum(axis=1).tolist() == [expected] * 3


def test_admission_uses_the_absolute_scaled_error_and_keeps_raw_copies():
    # Untrained critics give about 0, and rewards 1 to 5 become −0.9, −0.675, −0.45, −0.225 and 0.
    settings = ["env.id=tests.toys:Counter", "warmup_steps=0", "target.n_step=1"]
    settings += ["scaling.reward_size=0.45", "replay.dual.enabled=true", "stop.max_episodes=1"]
    parts = small_parts(*settings)
    fit(parts)
    assert parts.dataset.store.second_buffer.rows.arrays["rewards"].tolist() == [1, 2, 3]
    zeros = dict.fromkeys(["observations", "next_observations", "actions"], torch.zeros(1, 1))
    very_bad = batch_of(**zeros, rewards=[-50], discounts=[0])
    block = Block(very_bad.rows(None), 0, parts.dataset.hyperparameters, (0, 0))
    assert parts.agent.td_errors(block).item() == pytest.approx(50, abs=1)
