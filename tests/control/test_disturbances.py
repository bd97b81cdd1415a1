import contextlib
import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from ddpg_lightning import load_config, resume
from ddpg_lightning.envs.disturbing import drawn_disturbance
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import InputError
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.trace import trace_episode
from tests.helpers import assert_same_training

HERE, PLANTS = "tests.control.test_disturbances", "tests.control.plants"
TANK = f"env.id={PLANTS}:Tank", "env.names=[level,wanted]"
DISTURBED = *TANK, "env.disturb={delay: [0, 2], gain: [0.8, 1.2], noise: 0.01}"


class Echo(gymnasium.Env):
    """Pays the action that arrives, and always reads 5."""

    observation_space = spaces.Dict(
        room=spaces.Dict(celsius=spaces.Box(0, 9, (1,))),
        mode=spaces.Discrete(2),
        flow=spaces.Box(5, 9, (1,)),
    )

    def __init__(self, low=-4, high=4, is_discrete=False):
        self.action_space = spaces.Discrete(9) if is_discrete else spaces.Box(low, high, (1,))

    def reset(self, seed=None):
        return {"room": {"celsius": np.float32([5])}, "mode": 1, "flow": np.float32([5])}, {}

    def step(self, action):
        return self.reset()[0], float(np.sum(action)), False, False, {}


class PaysLevel(gymnasium.Wrapper):
    def step(self, action):
        observation, _, *rest = self.env.step(action)
        return observation, observation[0], *rest


def play(actions, *overrides, seed=0):
    """The observations and the rewards."""
    named = [] if any("env.id" in each for each in overrides) else [f"env.id={HERE}:Echo"]
    simulator = Simulator(load_config(None, [*named, *overrides]).env)
    with contextlib.closing(simulator), simulator.playing(seed, "the test"):
        steps = [simulator.step(simulator.actions.conformed(each)) for each in actions]
    return np.array([step.observation for step in steps]), [step.reward for step in steps]


@pytest.mark.parametrize(
    ("overrides", "actions", "applied"),
    [
        (["env.disturb.delay=2"], [1, 2, 3, 4], [0, 0, 1, 2]),
        (["env.disturb.gain=1.5"], [1, -2, 3], [1.5, -3, 4]),
        (["env.disturb={delay: 1, gain: 2}", "env.kwargs={low: 290, high: 300}"], [296, 0, 0],
         [295, 297, 290]),
        (["env.disturb.delay=1", "env.kwargs.is_discrete=true"], [3, 5, 7], [3, 3, 5]),
    ],
)  # fmt: skip
def test_actions_arrive_late_and_scaled(overrides, actions, applied):
    assert play(actions, *overrides)[1] == applied


@pytest.mark.parametrize("delay", [0, 1, 3, 12])
@pytest.mark.parametrize(("actions", "movement"), [([3] * 6, 0), ([3, 2] * 8, 1)])
def test_delay_adds_no_movement(delay, actions, movement):
    settings = [
        f"env.id={HERE}:Echo",
        "env.metrics.movement=built-in",
        f"env.disturb.delay={delay}",
    ]
    with contextlib.closing(Simulator(load_config(None, settings).env)) as simulator:
        for seed in 0, 1:
            simulator.reset(seed, "the test")
            for each in actions:
                simulator.step(np.float32([each]))
            assert simulator.metrics.reduced() == {"movement": movement}


def test_noise_is_on_the_named_floats_and_stays_in_their_space():
    seen, _ = play([0] * 2000, "env.disturb.noise=0.1")
    celsius, *mode, flow = seen.T
    assert (celsius.mean(), celsius.std()) == pytest.approx((5, 0.1), abs=0.01)
    assert flow.min() == 5 < flow.max()
    assert np.std(mode, axis=1).tolist() == [0, 0]
    only, _ = play([0] * 9, "env.disturb.noise={room.celsius: 0.1}")
    assert np.count_nonzero(only.std(axis=0)) == 1


def test_a_seed_gives_its_own_draws_and_noise():
    first, again, other = (play([1] * 5, *DISTURBED, seed=seed)[0] for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()
    draws = [drawn_disturbance({"delay": [0, 2], "gain": [0.8, 1.2]}, seed) for seed in range(50)]
    assert {each.delay for each in draws} == {0, 1, 2}
    assert 0.8 < min(each.gain for each in draws) < 0.85 < 1.15 < max(each.gain for each in draws)


def test_a_shaped_reward_is_that_of_the_true_state():
    seen, paid = play([1, 1], *TANK, f"env.wrappers={HERE}:PaysLevel", "env.disturb.noise=1")
    assert paid == [0.5, 0.75] != seen[:, 0].tolist()


def test_the_controller_under_residual_is_disturbed_as_the_baseline_is():
    residual = f"env.wrappers={{name: Residual, args: {{controller: '{PLANTS}:open_loop'}}}}"
    env = load_config(None, [*DISTURBED, residual]).env
    trace = trace_episode(baseline_player(f"{PLANTS}:open_loop", env), 3)
    assert len(set(trace["wanted"])) == 1 < len(set(trace["action"][5:]))
    assert play([0] * 20, *DISTURBED, residual, seed=3)[1] == trace["reward"]


def test_the_grid_disturbs_both_players_and_measures_the_true_state(trained, command):
    metric = f"env.metrics.work={{function: '{PLANTS}:valve_times_level', reduction: sum}}"
    code, out, _ = command(
        *("evaluate", trained(*DISTURBED), "--json", "--episodes=2", "env.disturb.noise=1"),
        *(f"--baseline={PLANTS}:Alternating", metric, "--grid=env.disturb.gain=0,1"),
    )
    by_gain = {
        each["condition"]["env.disturb.gain"]: each for each in json.loads(out)["conditions"]
    }
    dead, live = by_gain["0"], by_gain["1"]
    assert code == 0
    assert dead["returns"] == dead["baseline"]["returns"] != live["baseline"]["returns"]
    assert dead["metrics"]["work"]["mean"] == dead["metrics"]["movement"]["mean"] == 0


def test_a_run_repeats_on_resuming_and_scores_the_same_on_workers(trained, train_small, command):
    whole = trained(*DISTURBED)
    train_small(*DISTURBED, "stop.max_episodes=5", "run_dir=parts")
    with pytest.raises(InputError, match=r"cannot change env\.disturb"):
        resume("parts", ["env.disturb.delay=3"])
    resume("parts", ["stop.max_episodes=10"], progress=False)
    assert_same_training(whole, "parts")
    ours, theirs = (
        command("evaluate", whole, "--json", "--episodes=3", f"env.workers={n}") for n in (0, 1)
    )
    assert json.loads(ours.out)["returns"] == json.loads(theirs.out)["returns"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env.disturb.lag=1"], "holds delay, gain and noise"),
        (["env.disturb.delay=0.5"], "a whole number"),
        (["env.disturb.delay=[2,0]"], "lower end first"),
        (["env.disturb.delay=1e9"], "at most 10,000"),
        (["env.disturb.noise=-1"], "at least 0"),
        (["env.disturb.gain={a: 1}"], "unknown key"),
        (["env.disturb.noise.flwo=1"], "Did you mean 'flow'"),
        (["env.disturb.gain=2", "env.kwargs.is_discrete=true"], "needs a Box of floats"),
    ],
)
def test_mistakes_are_named(overrides, message):
    with pytest.raises(InputError, match=message):
        play([], *overrides)
