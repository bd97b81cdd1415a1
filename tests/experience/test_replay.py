import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ddpg_lightning.config.schema import DualReplayConfig, ScalingConfig
from ddpg_lightning.experience.dual_replay import SecondBuffer
from ddpg_lightning.experience.noise import GaussianNoise, WarmupNoise
from ddpg_lightning.experience.replay import RecentReplay, Replay
from ddpg_lightning.experience.scaling import Scaling
from ddpg_lightning.experience.transitions import RowLayout
from tests.helpers import fit, small_parts

LAYOUT = RowLayout(observation_size=1, action_size=1)


def rows_of(numbers):
    return torch.tensor(list(numbers), dtype=torch.float32)[:, None].repeat(1, LAYOUT.width)


class InOrder(Replay):
    def draw(self, count):
        return np.arange(count)


@given(capacity=st.integers(1, 12), additions=st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_the_replay_holds_the_newest_rows_in_order(capacity, additions):
    replay, total = InOrder(LAYOUT, capacity, None), 0
    for count in additions:
        replay.add(rows_of(range(total, total + count)))
        total += count
        assert torch.equal(replay.sample(1, len(replay))[0], rows_of(range(total)[-capacity:]))


@pytest.mark.parametrize(
    ("kind", "shares"), [(Replay, [0.25] * 4), (RecentReplay, [1 / 16, 3 / 16, 5 / 16, 7 / 16])]
)
def test_sampling_after_wrapping_round(kind, shares):
    replay = kind(LAYOUT, 4, np.random.default_rng(0))
    replay.add(rows_of(range(6)))
    drawn = replay.sample(100, 400)[..., 0].flatten().long()
    assert (drawn.bincount() / len(drawn)).tolist() == pytest.approx([0, 0, *shares], abs=0.01)


def second_buffer(arrivals):
    """The first buffer holds zeros. An arrival's error is its own number."""
    first = Replay(LAYOUT, 12, np.random.default_rng(0))
    first.add(rows_of([0] * 12))
    second = SecondBuffer(DualReplayConfig(enabled=True), first, np.random.default_rng(1))
    second.arrivals.append(rows_of(arrivals))
    second.admit(lambda rows: rows[:, 0].double().round(decimals=3))
    return second


def test_only_errors_above_the_threshold_are_admitted():
    second = second_buffer([0.1, 0.5, 0.4, 2.0])
    assert second.replay.rows[: len(second.replay), 0].tolist() == [0.5, 2.0]
    assert second.replay.capacity == 3


@pytest.mark.parametrize(("updates", "expected"), [(0, 20), (25_000, 10), (50_000, 5), (10**6, 0)])
def test_the_second_buffers_share_halves_every_25_000_updates(updates, expected):
    block = second_buffer([1.0]).sample(3, 100, updates)
    assert block.shape == (3, 100, LAYOUT.width)
    assert block[..., 0].sum(dim=1).tolist() == [expected] * 3


def test_all_comes_from_the_first_buffer_while_the_second_is_empty():
    assert torch.equal(second_buffer([0.1]).sample(3, 100, 0), torch.zeros(3, 100, LAYOUT.width))


def test_admission_uses_the_absolute_scaled_error_and_keeps_raw_copies():
    # Untrained critics give about 0, and rewards 1 to 5 are scaled to 0.15, 0.3, 0.45, 0.6, 0.75.
    settings = ["env.id=tests.toys:Counter", "warmup_steps=0", "target.n_step=1"]
    settings += ["scaling.reward_size=0.45", "replay.dual.enabled=true", "stop.max_episodes=1"]
    parts = small_parts(*settings)
    fit(parts)
    second = parts.dataset.second_buffer.replay
    assert second.rows[: len(second), 3].tolist() == [3, 4, 5]

    very_bad = LAYOUT.split(torch.tensor([[0.0, 0, 0, -50, 0]]))
    # It is the error that the critics train on: 2 asinh(50 / 2) = 7.8.
    assert parts.agent.td_errors(very_bad).item() == pytest.approx(7.8, abs=1)


def test_scaling_changes_only_when_refreshed():
    scaling = Scaling(ScalingConfig(observations=True, reward_size=0.1), LAYOUT)
    scaling.observe(np.array([[1.0], [1.0]]), np.array([0.0, 0.0]))
    scaling.refresh()
    assert scaling.reward_scale == 1
    scaling.observe(np.array([[5.0], [5.0]]), np.array([-6.0, 2.0]))
    assert scaling.reward_scale == 1
    scaling.refresh()
    scaled = scaling.apply(torch.tensor([[5.0, 2.0, 0.7, 4.0, 0.99]]))
    assert [field.item() for field in scaled] == pytest.approx([1, -0.5, 0.7, 0.2, 0.99])


def test_a_constant_that_wobbles_by_rounding_is_hidden():
    scaling = Scaling(ScalingConfig(observations=True), RowLayout(2, 1))
    scaling.observe(np.array([[1.0, 1.0], [1 + 2e-7, 1.002]]), np.zeros(2))
    scaling.refresh()
    assert scaling.scale == pytest.approx([0, 1000])


@pytest.mark.parametrize("correlation", [0, 0.8, 0.97])
def test_noise_has_its_sigma_at_any_correlation(correlation):
    noise = GaussianNoise(200, np.random.default_rng(0), 0.3, 0, [correlation])
    noise.reset()
    drawn = np.array([noise.sample() for _ in range(500)])
    assert drawn.std() == pytest.approx(0.3, rel=0.05)
    assert (drawn[1:] * drawn[:-1]).mean() / drawn.var() == pytest.approx(correlation, abs=0.01)


def test_each_episode_draws_its_sigma_within_the_octaves():
    noise, sigmas = GaussianNoise(5000, np.random.default_rng(0), 0.2, 2, [0]), []
    for _ in range(300):
        noise.reset()
        sigmas.append(noise.sample().std())
    assert np.percentile(sigmas, [0, 50, 100]) == pytest.approx([0.05, 0.2, 0.8], rel=0.2)


def test_the_warm_ups_noise_turns_correlated_once_an_episode_is_long():
    noise = WarmupNoise(2000, np.random.default_rng(0), [0, 0.97])
    early = set()
    for _ in range(8):
        noise.reset()
        drawn = np.array([noise.sample() for _ in range(200)])
        lagged = (drawn[1:] * drawn[:-1]).mean(axis=1)
        early.add(round(lagged[:149].mean()))
        assert lagged[149:].mean() == pytest.approx(0.97, abs=0.1)
    assert early == {0, 1}
