"""Bins, the embedding, priorities and annealing."""

import math

import numpy as np
import pytest
import torch

from ddpg_lightning import resume
from ddpg_lightning.agent.heads import SPREAD, CategoricalHead, cross_entropy
from ddpg_lightning.agent.terms.embedding import to_unit_size
from ddpg_lightning.experience.priorities import Priorities, priority
from ddpg_lightning.experience.replay import Layout, Replay
from tests.helpers import assert_carried_on, fit, small_parts

ANNEALED = "anneal={first_gamma: 0.5, gamma_steps: 360, noise_steps: 60, rate_steps: 180}"
ALL = "critics={activation: elu, embedding: 8, bins: 32}", "replay.priority=0.4"


def test_the_mean_of_the_bins_is_that_of_a_gamble():
    head = CategoricalHead(48)
    head.cover(-500, 1)
    distances = (torch.arange(48) - head.to_output(torch.tensor([[-500.0], [1.0]]))) / SPREAD
    best_fit = torch.tensor([0.005, 0.995]) @ (-distances.square() / 2).softmax(-1)
    assert head.to_value(best_fit.log()).item() == pytest.approx(-1.505, abs=0.002)


def test_cross_entropy_of_even_chances():
    assert cross_entropy(torch.zeros(1, 1, 24), torch.tensor([[7.3]])) == pytest.approx(
        math.log(24)
    )


def test_the_bins_cover_the_discounted_returns():
    settings = "env.id=tests.toys:Counter", "env.kwargs={length: 3, terminates: true}", "gamma=0.5"
    dataset = small_parts(*settings).dataset
    list(dataset)
    assert dataset.scaling.returns == (0, 3.5)  # of 2.75, 3.5 and 3


def test_an_embedding_has_unit_size():
    assert to_unit_size(torch.tensor([[1.0, 7.0]]))[0].tolist() == pytest.approx([0.2, 1.4])


def test_priorities_have_a_floor_and_a_ceiling():
    errors = np.array([0, 4, 96] + [0] * 97)
    assert priority(errors, 0.5)[:3].tolist() == [1, 2, 4]


def test_steps_are_drawn_by_their_priority_and_new_ones_most():
    replay = Replay(Layout(1, 1), 3, np.random.default_rng(0))
    priorities, zeros = Priorities(replay, 1), np.zeros((3, 1))
    replay.add(zeros, zeros, zeros[:, 0], zeros[0], False)
    priorities.draw(1)
    priorities.update(torch.arange(3), torch.tensor([1.0, 0, 2]))
    replay.add(zeros[:1], zeros[:1], zeros[0], zeros[0], False)
    shares = np.bincount(priorities.draw(20_000)) / 20_000
    assert shares == pytest.approx([0, 1 / 7, 2 / 7, 4 / 7], abs=0.01)


def test_the_schedules_reach_the_parts():
    parts = small_parts(ANNEALED, "gamma=0.98", "target.smoothing=0.1")
    fit(parts)  # its last episode begins at step 180
    assert parts.dataset.gamma == pytest.approx(0.9)
    assert parts.agent.smoothing.item() == pytest.approx(0.05, rel=0.05)
    assert parts.dataset.collector.explorer.scale == 0.5
    assert parts.agent.trainer.optimizers[1].param_groups[0]["lr"] == pytest.approx(1e-3 / 2**0.5)


@pytest.mark.parametrize("backend", ["fused", "torch"])
def test_all_of_them_together_learn(train_small, backend):
    result = train_small(*ALL, f"backend={backend}", "stop.threshold=-2", "stop.max_episodes=100")
    assert (result.summary["solved"], result.summary["backend"]) == (True, backend)


def test_they_resume_exactly_and_start_another_run(train_small):
    train_small(*ALL, ANNEALED, "run_dir=whole")
    train_small(*ALL, ANNEALED, "stop.max_episodes=6", "run_dir=parts")
    resume("parts", ["stop.max_episodes=10"], progress=False)
    assert_carried_on("whole", "parts")
    saved = torch.load("whole/last.ckpt")["state_dict"]["slow_encoder.g.weights"]
    assert torch.equal(small_parts(*ALL, "init_from=whole").agent.slow_encoder.g.weights, saved)


@pytest.mark.parametrize("setting", ["loss.name=huber", "target.compression=1"])
def test_what_bins_cannot_join_is_refused(command, setting):
    code, _, err = command("train", "env.id=Pendulum-v1", "critics.bins=48", setting)
    assert (code, "critics.bins" in err) == (2, True)
