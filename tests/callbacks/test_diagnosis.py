import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from ddpg_lightning.callbacks.learning_curve import MOST_POINTS, LearningCurve
from ddpg_lightning.plant.series import Series
from ddpg_lightning.plant.symptoms import has_effect, helpful_history
from tests.control.plants import Tank
from tests.helpers import rows, small

HERE = "tests.callbacks.test_diagnosis"
FEW_UPDATES = "updates={per_step: 0.1, per_episode: 0}", "stop.max_episodes=null"


class Unwired(Tank):
    def step(self, action):
        return super().step(0 * action)


class Unpaid(Tank):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 0.0, *rest


def blind_pendulum():
    space = gymnasium.spaces.Box(-1, 1, (2,))
    env = gymnasium.make("Pendulum-v1", max_episode_steps=50)
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen[:2], space)


@pytest.fixture
def diagnosed(command):
    def run(*settings):
        _, out, _ = command("train", *small(*FEW_UPDATES, "run_dir=run", *settings))
        return json.loads(Path("run/summary.json").read_text())["diagnosis"]["cause"], out

    return run


def test_an_action_with_no_effect_is_named_early_and_at_the_end(diagnosed, caplog):
    cause, out = diagnosed(f"env.id={HERE}:Unwired", "stop.max_steps=1100")
    assert cause == "no_effect"
    assert "no effect that 1,000 steps can show" in caplog.text
    assert "Diagnosis: the action has no effect that 1,100 steps" in out
    assert "--resume" not in out


def test_a_guard_that_overrides_the_agent_is_named(diagnosed, caplog):
    rule = "policy.guard={if: 'observation[0] > -9', then: {action: 0.5}}"
    settings = "env.id=tests.control.plants:Tank", "stop.max_steps=1000", "warmup_steps=900"
    cause, out = diagnosed(rule, *settings)
    assert cause == "overridden"
    assert "policy.guard overrides action at 100% of the steps" in out
    assert "step() applies it" not in out + caplog.text


def test_hidden_state_is_answered_with_a_stack(diagnosed, caplog, monkeypatch):
    monkeypatch.setattr("ddpg_lightning.callbacks.diagnosis.LOOK_EVERY", 1000)
    settings = "stop.max_steps=1100", "warmup_steps=1100", "warmup_episodes=null"
    cause, out = diagnosed(f"env.id={HERE}:blind_pendulum", *settings)
    assert caplog.text.count("Warning: the observation hides part of the state") == 1
    assert cause == "hidden_state"
    assert "policy.stack=2" in out
    assert "no effect" not in caplog.text


def test_a_constant_reward(diagnosed):
    cause, out = diagnosed(f"env.id={HERE}:Unpaid", "stop.max_steps=100")
    assert cause == "constant_reward"
    assert "Train longer" not in out


def test_a_threshold_of_zero_is_out_of_reach_where_every_step_costs(diagnosed):
    cause, out = diagnosed(
        f"env.id={HERE}:blind_pendulum", "stop.threshold=0", "stop.max_steps=1000"
    )
    assert cause == "threshold_out_of_reach"
    assert "each of the last 1,000 rewards was negative" in out


def test_a_short_run_is_told_to_train_longer(diagnosed):
    cause, out = diagnosed("stop.max_steps=80")
    assert cause == "too_early"
    assert "Train longer" in out


def test_a_policy_that_cannot_learn_is_no_better_than_random_and_is_scored_early(diagnosed):
    frozen = "actor.learning_rate=1e-12", "updates={per_step: 1.1, per_episode: 0}"
    cause, out = diagnosed(
        *("env.id=Pendulum-v1", "env.max_episode_steps=100", "warmup_steps=500", *frozen),
        *("baseline=random", "stop.max_steps=2400", "require.length.max=5"),
    )
    first, last = rows("run/evaluations.csv")
    assert (first["steps"], first["episodes"], last["episodes"]) == (2000, 1, 10)
    assert cause == "no_better_than_random"
    assert "imitate=" in out
    assert "| BREAKS length.max |" in out


def series_of(change, count=1500):
    """One episode of x, which `change` moves on from the past and the actions so far."""
    rng = np.random.default_rng(0)
    actions, x = rng.uniform(-1, 1, (count, 2)), [0.0] * 2
    for step in range(count):
        x.append(change(x, actions[: step + 1], rng))
    return Series([(np.array(x[1:])[:, None], actions)])


@pytest.mark.parametrize(
    "change",
    [
        lambda x, a, rng: 0.9 * x[-1] + 0.3 * a[-1, 0] + rng.normal(),
        lambda x, a, rng: 0.5 * x[-1] + a[max(len(a) - 9, 0), 0] + rng.normal(),
        lambda x, a, rng: np.sign(x[-1]) * a[-1, 0] + rng.normal(),
        lambda x, a, rng: a[-1, 0] ** 2 + 0.3 * rng.normal(),
    ],
    ids=["weak", "late", "by the state", "even"],
)
def test_an_effect_is_found_for_the_action_that_has_it(change):
    series = series_of(change)
    assert [has_effect(series, column) for column in (0, 1)] == [True, False]


def test_the_past_helps_only_where_the_policy_does_not_see_it_already():
    series = series_of(lambda x, a, rng: 0.5 * x[-1] + a[max(len(a) - 4, 0), 0])
    assert helpful_history(series, 1, 0)[0] == 4
    assert helpful_history(series, 4, 0) is None


def curve_of(returns, random=(-10, -11, -12)):
    curve = LearningCurve(list(random))
    for each in returns:
        curve.add(each, is_random=False)
    return curve


def test_a_curve_is_improving_until_it_levels_off():
    noise = np.random.default_rng(0).normal(0, 0.3, 3000)
    rising = curve_of(np.linspace(-11, -2, 3000) + noise)
    assert rising.late_gain(1) == pytest.approx((-6.5, -3.5), abs=0.1)
    assert len(rising.returns) < MOST_POINTS
    level = curve_of(np.minimum(np.linspace(-11, 25, 3000), -2) + noise)
    assert (level.late_gain(1), level.beats_random(None)) == (None, True)
    assert curve_of(noise - 11).beats_random(-10.5) is False
    assert curve_of(noise, random=()).beats_random(0) is None


def test_a_rise_from_the_untrained_score_is_not_a_late_one():
    curve = curve_of([-3] * 30)
    curve.scores = [[200, -11], [5000, -2], [6000, -2]]
    assert curve.late_gain(6000) is None
    curve.scores.insert(1, [3000, -6])
    assert curve.late_gain(6000) == (-6, -2)
