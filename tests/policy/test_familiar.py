import dataclasses

import gymnasium
import numpy as np
import onnxruntime
import pytest

from ddpg_lightning import InputError, Status, load_policy
from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.experience.good_episodes import good_episodes
from ddpg_lightning.experience.replay import Layout, Replay
from ddpg_lightning.policy.familiar import familiar_region, thinned
from tests.cli.test_export import compiled, saved
from tests.control.test_action_names import DIALS
from tests.policy.made_up import made_up_policy


class Doubled(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


def tracking(rng):
    """A constant, a set point, and a measurement that follows it closely."""
    wanted = rng.uniform(-1, 1, 50)
    return np.column_stack([np.full(50, 0.1), wanted, wanted + rng.normal(0, 0.02, 50)])


def test_all_three_agree_on_what_is_unfamiliar(command):
    rng = np.random.default_rng(0)
    region = familiar_region([np.float32(tracking(rng)).astype(float) for _ in range(20)], "f4")
    policy = dataclasses.replace(made_up_policy("constant parts", "box"), familiar=region)
    policy = load_policy(saved(policy))
    assert policy.status(np.vstack([tracking(rng) for _ in range(40)])).mean() < 0.01
    # Usual; out of range; each in its range but not together; the constant moved; overflowing.
    rows = np.float32([[0.1, 0.5, 0.5], [0.1, 2, 2], [0.1, 0.5, 0], [0.11, 0, 0], [0.1, 0, 3e38]])
    expected = [Status.OK] + [Status.UNFAMILIAR] * 4
    assert policy.status(rows).tolist() == expected
    assert [command("export", "made.safetensors", name).code for name in ("o.c", "o.onnx")] == [
        0,
        0,
    ]
    session, library = onnxruntime.InferenceSession("o.onnx"), compiled("o.c")
    assert session.run(["status"], {"observation": rows[:4]})[0].tolist() == expected[:4]
    assert [library.o_status(row.ctypes) for row in rows] == expected


def test_thinning_keeps_the_extremes():
    for size in 2, 100:
        rows = np.random.default_rng(0).normal(size=(600_000 // size, size))
        kept = thinned(rows)
        assert kept.size < 51_000
        assert np.array_equal([kept.min(0), kept.max(0)], [rows.min(0), rows.max(0)])


def test_only_episodes_that_went_well_count():
    """Each episode observes its own number throughout."""
    returns, peaks = [-10, -12, -11, -90, -10], [0, 0, 0, 0, 2]
    score = Score(
        returns=returns,
        lengths=[4] * 5,
        terminated=[False] * 5,
        metrics=[{"heat": peak} for peak in peaks],
        observations=[np.full((4, 1), n) for n in range(5)],
    )
    replay = Replay(Layout(1, 1, measures=1), 100, np.random.default_rng(0))
    # As good as those; worse; a crash, though it cost little; too hot; only a part of one.
    played = [(4, -2, 0, 0), (4, -25, 0, 0), (4, -1, 1, 0), (4, -2, 0, 2), (2, -2, 0, 0)]
    for number, (steps, reward, terminated, heat) in enumerate(played, 10):
        ones = np.ones((steps, 1))
        replay.add(number * ones, ones, [reward] * steps, [0], terminated, measures=heat * ones)
    good = good_episodes(score, replay, [Bound("heat", "max", 1, every_episode=True)], 1)
    assert [each[0, 0] for each in good] == [0, 1, 2, 10]


def test_a_run_saves_the_region_of_its_episodes(trained, command):
    policy = load_policy(trained(*DIALS))  # whose observations are uniform within ±0.8
    assert policy.familiar
    assert policy.status([0.3, -0.3, 0.2]) is Status.OK
    assert policy.status([0, 0, 1.7]) is Status.UNFAMILIAR
    assert policy.distance(np.zeros(3)) == pytest.approx(0, abs=0.2)
    noisy = "env.wrappers=tests.policy.test_familiar:Doubled"
    assert "observation was unfamiliar at" in command("evaluate", "run", noisy, "--episodes=2").out


def test_an_option_that_does_not_exist_is_invalid_and_only_a_wrong_shape_raises():
    policy, nested = made_up_policy("discrete", "box"), made_up_policy("nested", "box")
    assert policy.status(11) is Status.INVALID
    assert policy.status([8, 6, 8.5, np.nan]).tolist() == [Status.OK] + [Status.INVALID] * 3
    batch = [{"a": (0, [0, 1]), "b": [1, last]} for last in (0, 3)]
    assert nested.status(batch).tolist() == [Status.OK, Status.INVALID]
    with pytest.raises(InputError, match="shape"):
        policy.status([[8, 8]])
    with pytest.raises(InputError, match="outside"):
        policy(11)
