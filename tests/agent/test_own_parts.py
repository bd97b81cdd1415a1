import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from ddpg_lightning import load_policy, resume
from ddpg_lightning.agent.targets import TargetNetworks
from examples.cautious_target import CautiousTarget
from examples.steady_actor import SteadyActor
from tests.helpers import BRIEF, FEW_UPDATES, assert_carried_on, batch_of, curves, fit, small_parts

OWN = "tests.agent.own_parts"
TO_SOLVE = ["stop.threshold=-2", "stop.max_episodes=150"]
CAUTIOUS = "target.name=examples.cautious_target:CautiousTarget"
STEADY = "actor.loss.name=examples.steady_actor:SteadyActor"
HELD = "noise.name=examples.held_noise:HeldNoise"
EVERY_PART = [
    f"network.actor.name={OWN}:DenseActor",
    "network.actor.args.width=24",
    f"network.critic.name={OWN}:DropoutCritic",
    f"loss.name={OWN}:PowerLoss",
    "loss.args.power=1.5",
    f"replay.name={OWN}:NewestOnly",
    "replay.args.window=1000",
    STEADY,
    CAUTIOUS,
    HELD,
    "critics.embedding=4",
]


def test_the_example_target_computes_what_it_says():
    networks = TargetNetworks(None, lambda x: x, lambda *_: torch.tensor([[1.0], [5.0]]), None)
    batch = batch_of(rewards=[1], discounts=[0.5])
    assert CautiousTarget(caution=0.5)(batch, networks).tolist() == [2.0]


@pytest.mark.parametrize(
    "part", [[CAUTIOUS, "target.args.caution=0.5"], [HELD, "noise.args.hold=2"]]
)
def test_the_examples_learn_on_the_fused_back_end(train_small, part):
    summary = train_small(*part, *TO_SOLVE).summary
    assert (summary["solved"], summary["backend"]) == (True, "fused")


def test_the_example_noise_reaches_the_actions():
    parts = small_parts(HELD, "noise.args.hold=5", "noise.uniform_share=0", "warmup_steps=0")
    next(iter(parts.dataset))
    episode = parts.dataset.episode
    noise = (np.array(episode.actions) - episode.intended_actions).reshape(4, 5)
    assert np.ptp(noise, axis=1).max() < 1e-6 < np.ptp(noise[:, 0])


def test_the_critics_fit_the_users_target(train_small):
    settings = [f"target.name={OWN}:Constant", "target.args.value=3", "scaling.reward_size=null"]
    result = train_small(*settings, "stop.max_episodes=30")
    assert curves(result.run_dir)["value/q"][-1][1] == pytest.approx(3, abs=0.1)


def test_every_part_can_be_the_users_own_at_once(train_small, caplog):
    result = train_small(*EVERY_PART, *TO_SOLVE)
    assert (result.summary["solved"], result.summary["backend"]) == (True, "fused")
    assert "eager" not in caplog.text
    assert result.policy.operations[1].arrays[0].shape == (1, 24)


def test_a_run_of_own_parts_resumes_exactly(train_small):
    whole = train_small(*EVERY_PART, "stop.max_episodes=8")
    broken = train_small(*EVERY_PART, "stop.max_episodes=5")
    resume(broken.run_dir, ["stop.max_episodes=8"], progress=False)
    assert_carried_on(whole.run_dir, broken.run_dir)


def test_own_parts_keep_the_categorical_head_and_the_embedding():
    agent = small_parts(*EVERY_PART).agent
    first, *_, last = agent.critics[0].layers
    assert (agent.head.bins, last.out_features, first.in_features) == (48, 48, 1 + 2 * 4 + 1)


@pytest.mark.parametrize("name", ["NegativeCritic", "IndexingCritic"])
def test_a_critic_that_cannot_give_bins_is_told_so(name, caplog):
    assert small_parts(f"network.critic.name={OWN}:{name}").agent.head.bins == 1
    assert "no categorical head" in caplog.text


def test_a_loss_that_counts_runs_eagerly_once_for_each_update(caplog):
    parts = small_parts(f"loss.name={OWN}:CountingLoss", "stop.max_episodes=5")
    fit(parts)
    assert (parts.agent.backend, parts.agent.critic_loss.calls) == ("mixed", parts.agent.updates)
    assert re.search(r"'critics' runs in eager.*own_parts.py:\d+ changes .* 'calls'", caplog.text)


def test_the_fused_back_end_by_name_refuses_it(command, small_config):
    code, _, err = command("train", small_config, f"loss.name={OWN}:CountingLoss", "backend=fused")
    assert (code, "backend=fused cannot run 'critics'" in err) == (2, True)


def test_a_module_in_the_working_folder_is_found(command, small_config):
    Path("my_idea.py").write_text("from examples.held_noise import HeldNoise as Mine\n")
    assert command("train", small_config, "noise.name=my_idea:Mine", BRIEF, "run_dir=run").code == 0
    assert "name: my_idea:Mine" in Path("run/config.yaml").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([CAUTIOUS, "target.args.cation=1"], "Did you mean 'target.args.caution'"),
        ([CAUTIOUS[:-1]], "Did you mean 'CautiousTarget'"),
        (["noise.name=nowhere:Noise"], "no module 'nowhere'"),
        (["target.args.caution=1"], "target.args is for your own class"),
        ([f"loss.name={OWN}:PowerLoss"], "missing a required argument: 'power'"),
        ([f"network.actor.name={OWN}:softmax_actor"], "uses 'softmax', so it cannot be saved"),
    ],
)
def test_a_part_that_cannot_work_is_refused_before_training(
    command, small_config, settings, message
):
    code, _, err = command("train", small_config, *settings)
    assert code == 2
    assert message in err
    assert not Path("runs").exists()


def test_a_target_of_the_wrong_shape_is_not_broadcast(command, small_config):
    settings = [f"target.name={OWN}:Constant", "target.args={value: 0, columns: 1}"]
    code, _, err = command("train", small_config, *settings)
    assert code == 2
    assert "gave shape [64, 1], not [N]" in err


def test_a_loss_that_is_not_averaged_is_refused(command, small_config):
    code, _, err = command("train", small_config, f"loss.name={OWN}:unaveraged_loss")
    assert (code, "the loss has shape [2, 64], not [K]" in err) == (2, True)


def test_a_part_that_raises_is_placed_and_traced(command, small_config):
    code, _, err = command("train", small_config, f"target.name={OWN}:failing_target")
    assert code == 1
    assert "after 20 steps of training episode 4" in err
    assert 'own_parts.py", line' in err


def test_a_parts_numpy_state_resumes_exactly(command, small_config):
    settings = small_config, f"noise.name={OWN}:FadingNoise", FEW_UPDATES
    command("train", *settings, "run_dir=whole")
    command("train", *settings, "run_dir=broken", "stop.max_episodes=5")
    assert command("train", "--resume=broken", "stop.max_episodes=10").code == 0
    assert_carried_on("whole", "broken")


def test_frozen_parameters_stay_as_they_are():
    parts = small_parts(f"network.actor.name={OWN}:partly_frozen_actor")
    before = [parameter.clone() for parameter in parts.agent.actor.parameters()]
    fit(parts)
    kept = map(torch.equal, before, parts.agent.actor.parameters())
    assert list(kept) == [True, True, False, False]


def test_the_example_actor_loss_computes_what_it_says():
    batch = batch_of(observations=[[0.0]], next_observations=[[math.atanh(0.5)]])
    loss = SteadyActor(weight=2)(batch, lambda x: x, lambda *_: torch.tensor([[3.0]]))
    assert loss.item() == pytest.approx(-3 + 2 * 0.25)


def test_the_actor_descends_the_users_loss(train_small):
    run = train_small(f"actor.loss.name={OWN}:always_half", "stop.max_episodes=20").run_dir
    policy = load_policy(run / "last.ckpt")
    assert policy([[-0.5], [0.5]]) == pytest.approx(0.5, abs=0.1)
