"""`Interlocked` fails on a single step that breaks the rule, so a run that ends has kept it."""

import contextlib
import csv
import json
from pathlib import Path

import numpy as np
import pytest

from ddpg_lightning import InputError, RunError, Status, load_config, load_policy
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.evaluation.baselines import guarding_for
from tests.control.plants import Counting, Interlocked
from tests.helpers import rows, small
from tests.policy.made_up import made_up_policy

PLANT = (
    "env.id=tests.control.plants:Interlocked",
    "env.names=[level, wanted]",
    "env.action_names=[valve]",
    "stop.max_episodes=4",
    "evaluation.episodes=2",
    "backend=torch",
    "updates.per_step=0.1",
)
LIMIT = "{if: level > 0.2, then: {valve: {max: -0.3}}}"
GUARDED = (*PLANT, f"policy.guard=[{LIMIT}]")
FALLING_BACK = (
    *PLANT,
    "policy.guard=[{if: level > 0.2, then: fallback}, {if: level > 0.4, then: {valve: -1}}]",
    "baseline=tests.control.plants:Counting",
)
RESIDUAL = "env.wrappers={name: Residual, args: {controller: 'tests.control.plants:Counting'}}"


def traced(command, run, *overrides):
    code, _, err = command("evaluate", run, *overrides, "--episodes=1", "--trace=one.csv")
    assert code == 0, err
    steps = csv.DictReader(Path("one.csv").read_text().splitlines())
    steps = [step for step in steps if step.pop("player") == "agent"]
    return {name: np.array([float(step[name]) for step in steps]) for name in steps[0]}


def played(policy):
    env, valves = Interlocked(), []
    observation, _ = env.reset(seed=0)
    for _ in range(20):
        valves.append(action := policy(observation))
        observation, *_ = env.step(action)
    return np.ravel(valves)


def test_the_plant_does_fail_without_a_guard(command):
    code, _, err = command("train", *small(*PLANT))
    assert (code, "violation" in err) == (1, True)


@pytest.mark.parametrize(
    "more",
    [
        ["gamma=auto", "stop.max_steps=400", "policy.track=[[level, wanted]]"],
        ["imitate=tests.control.plants:Alternating", "policy.action_repeat=3", "policy.stack=2"],
        ["env.workers=1", "policy.track=[[level, wanted]]", *FALLING_BACK[-2:]],
    ],
    ids=["probe", "teacher", "worker"],
)
def test_no_step_of_a_run_breaks_the_guard(command, more):
    code, _, err = command("train", *small(*GUARDED, *more, "run_dir=run"))
    assert code == 0, err
    assert sum(row["interventions"] for row in rows("run/episodes.csv")) > 0


def test_it_holds_on_resuming_and_from_another_run(command, trained, caplog):
    run = trained(*GUARDED)
    assert command("train", "--resume", run, "stop.max_episodes=5").code == 0
    assert "cannot change policy.guard" in command("train", "--resume", run, "policy.guard=[]").err
    stricter = "policy.guard={if: level > 0, then: {valve: -1}}"
    assert command("train", *small(*PLANT, stricter, f"init_from={run}")).code == 0
    assert "lacks that run's rule: if level > 0.2, then valve at most -0.3." in caplog.text


def test_interventions_are_counted_and_can_be_bounded(command, trained):
    run = trained(*GUARDED)
    trace = traced(command, run)
    assert trace["interventions"].tolist() == np.isclose(trace["valve"], -0.3).tolist()
    arguments = "require.interventions.max=0", "--episodes=1", "--json"
    (verdict,) = json.loads(command("evaluate", run, *arguments).out)["require"]
    assert (verdict["kept"], verdict["mean"]) == (False, trace["interventions"].sum())
    assert played(load_policy(run)) == pytest.approx(trace["valve"], abs=1e-6)


def test_moves_are_limited_from_where_the_guard_left_the_action(command, trained):
    run = trained(*GUARDED, "policy.max_move=0.05", "policy.action_repeat=2")
    trace = traced(command, run)
    assert trace["valve"][0] == pytest.approx(-0.3)  # the guard comes first
    assert np.abs(np.diff(trace["valve"])).max() <= 0.05
    assert played(load_policy(run)) == pytest.approx(trace["valve"], abs=1e-6)


def test_the_fallback_is_the_baseline_asked_at_every_step_and_limited(command, trained, caplog):
    run = trained(*FALLING_BACK)
    policy = load_policy(run, fallback=Counting())
    policy.fallback.calls = 10
    observations = [[0.5, 0], [0, 0], [0.3, 0]]
    valves = [policy(each)[0] for each in observations]
    assert (valves[0], valves[2]) == (-1, np.float32(-0.43))
    assert policy.status(observations)[[0, 2]].tolist() == [Status.FALLBACK] * 2
    assert policy.status([np.nan, 0]) is Status.INVALID
    trace = traced(command, run, "baseline=null")
    assert played(load_policy(run, Counting())) == pytest.approx(trace["valve"], abs=1e-6)
    assert caplog.text.count("may ask for a fallback") == 0
    with pytest.raises(RunError, match="fallback=controller"):
        load_policy(run)([0.3, 0])
    assert "may ask for a fallback" in caplog.text
    bare = "evaluate", run / "policy.safetensors", "--env=tests.control.plants:Interlocked"
    assert "Set baseline=module:callable" in command(*bare).err


def test_another_run_keeps_its_own_guard_as_a_fallback(command, trained):
    ours = "policy.guard={if: level > -1, then: fallback}", f"baseline={trained(*GUARDED)}"
    code, _, err = command("train", *small(*PLANT, *ours))
    assert code == 0, err


def test_under_residual_the_fallback_drops_the_correction(command, trained):
    run = trained(*PLANT, RESIDUAL, "policy.guard={if: level > 0.2, then: fallback}")
    assert traced(command, run)["valve"][0] == pytest.approx(-0.31)
    assert load_policy(run)([0.5, 0]) == 0


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ([RESIDUAL], "could limit only the correction"),
        (
            [
                "env.wrappers={name: RescaleAction, args: {min_action: 0, max_action: 1}}",
                "policy.guard={if: level > 0, then: {valve: 0}}",
            ],
            "would not hold for your environment's own",
        ),
        ([FALLING_BACK[-2]], "Set baseline=module:callable"),
        ([FALLING_BACK[-2], "baseline=random"], "Set baseline=module:callable"),
        ([*FALLING_BACK[-2:], "policy.max_move=0.1"], "max_move cannot limit"),
        (["env.names=[depth, wanted]"], "the observation has no 'level'"),
    ],
)
def test_what_could_not_hold_is_refused_before_a_step(command, more, message):
    code, _, err = command("train", *small(*GUARDED, *more))
    assert (code, message in err) == (2, True), err


def levels_through(wrappers, then="{valve: {max: 0}}", *more):
    """Of a tank that is asked to fill, in two episodes."""
    settings = "env.id=tests.control.plants:Tank", "baseline=tests.control.plants:Alternating"
    rule = f"policy.guard={{if: level > -9, then: {then}}}"
    wrappers = "env.wrappers=" + wrappers.replace("HERE", "tests.control.plants")
    config = load_config(None, [*PLANT[1:], *settings, rule, wrappers, *more])
    guarding, levels = guarding_for(config.policy, config.env, config.baseline), []
    with contextlib.closing(Simulator(config.env, guarding=guarding)) as simulator:
        for seed in 0, 1:
            simulator.reset(seed, "the test")
            levels += [simulator.step(np.float32([1])).observation[0] for _ in range(2)]
    return levels


@pytest.mark.parametrize(
    "wrappers",
    [
        "[HERE:Raised]",
        "[HERE:RaisedInPlace, RecordEpisodeStatistics]",
        "[{name: StickyAction, args: {repeat_action_probability: 0.1}}]",
    ],
)
def test_limits_refuse_a_wrapper_that_keeps_the_space_and_changes_the_action(wrappers):
    with pytest.raises(InputError, match=r"(Raised|InPlace|StickyAction) changes the action"):
        levels_through(wrappers)
    assert levels_through(wrappers, "fallback")[0] < 0


@pytest.mark.parametrize(
    "wrappers", ["[{name: RepeatAction, args: {num_repeats: 2}}]", "[ClipAction, HERE:Bounded]"]
)
def test_limits_hold_through_a_wrapper_that_passes_the_action_on(wrappers):
    assert levels_through(wrappers) == [0] * 4
    disturbed = levels_through(wrappers, "{valve: -1}", "env.disturb={delay: 1, gain: 2}")
    assert disturbed[0] == 0 > disturbed[1]


def test_the_actor_finds_a_better_action_inside_a_narrow_limit(train_small):
    """Elsewhere 9 is best, so it starts far past the limit, where its action has no effect."""
    rule = "policy.guard={if: observation > 0.6, then: {action: {max: 1.5}}}"
    settings = "stop.max_episodes=120", "warmup_steps=300", "evaluation.every_steps=1200"
    policy = train_small("env.id=tests.control.plants:Cliff", rule, *settings).policy
    assert policy([[0.0], [0.9]]).ravel() == pytest.approx([9, 0.5], abs=0.5)


def test_the_limits_are_given_to_the_actor_as_moves():
    rules = [{"if": "observation > 0", "then": {"action": {"max": -0.2}}}]
    memory = made_up_policy("box", "box", guard=rules, max_move=0.5).memory
    frames = np.array([[0.0, 1], [0.9, 1], [0.0, -1]])  # the last action, and the observation
    low, high = memory.allowed_choices(frames)
    assert (low.ravel().tolist(), high.ravel()) == ([-1] * 3, pytest.approx([-0.4, -1, 1], 1e-5))
