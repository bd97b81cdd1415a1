import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict

from ddpg_lightning import InputError, load_policy, train
from ddpg_lightning.agent.image_encoder import SHIFTS, Whitening
from ddpg_lightning.config.schema import PolicyConfig
from ddpg_lightning.envs.spaces.actions import action_adapter
from ddpg_lightning.envs.spaces.images import Image
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.experience.replay import Layout, Replay
from ddpg_lightning.experience.sampling import n_step_transitions
from ddpg_lightning.policy.compiled import quickest_actor
from ddpg_lightning.policy.export.c_check import find_compiler, run_c
from ddpg_lightning.policy.export.c_file import policy_to_c
from ddpg_lightning.policy.memory import PolicyMemory
from ddpg_lightning.policy.operations import run
from examples.racer import DrawOnlyDecisions
from tests.envs.cameras import Dot, image
from tests.helpers import ROOT, assert_same_training, small, small_parts

DOT = "env.id=tests.envs.cameras:Dot"
QUICK = "warmup_steps=30", "updates.per_episode=0", "replay.batch_size=32", "evaluation.episodes=2"
PARTS = (
    *(DOT, "env.kwargs.parts=true", *QUICK, "backend=fused", "stop.max_episodes=6"),
    "soft_update.every=16",
    "policy.guard=[{if: clock > 7, then: {action: {max: 0}}}]",
)


def episode(seed=0):
    env = Dot(parts=True)
    return [env.reset(seed=seed)[0], *(env.step([0.2])[0] for _ in range(9))]


def test_a_cell_is_the_mean_of_its_pixels_rounded_half_up():
    pixels = np.zeros((48, 25), np.uint8)
    pixels[:2, 0], pixels[:2, -2:] = [10, 13], [[255, 255], [255, 0]]
    reduced = Image((), pixels.shape).reduced(pixels, "").reshape(24, 24)
    assert (reduced[0, 0], reduced[0, -1], reduced.sum()) == (12, 191, 203)


@pytest.mark.parametrize(
    ("shape", "sides", "stack"),
    [
        ((50, 70, 3), (0, 1), 2),
        ((50, 70, 4), (0, 1), 2),
        ((3, 50, 70), (1, 2), 2),
        ((50, 70), (0, 1), 2),
        ((4, 50, 70), (1, 2), 1),
        ((2, 50, 70, 3), (1, 2), 1),
        ((2, 3, 50, 70), (2, 3), 1),
    ],
)
def test_each_layout_is_reduced_along_its_sides_and_stacked_once(shape, sides, stack):
    adapter = ObservationAdapter(image(*shape))
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    moved = np.moveaxis(pixels, sides, (0, 1))
    small_shape = [24 if axis in sides else size for axis, size in enumerate(shape)]
    reduced = np.moveaxis((flat := adapter.flatten(pixels)).reshape(small_shape), sides, (0, 1))
    assert (reduced[-1, -1] == np.floor(moved[47:, 67:].mean(axis=(0, 1)) + 0.5)).all()
    assert (adapter.flatten(adapter.restored(flat)) == flat).all()
    assert (adapter.flatten_any([pixels, pixels]) == flat).all()
    memory = PolicyMemory(PolicyConfig(), adapter, action_adapter(Dot.action_space))
    assert memory.config.stack == stack


@pytest.mark.parametrize("space", [image(28, 28), image(3072), Box(0, 5, (8, 8, 3), np.uint8)])
def test_bytes_that_earlier_releases_flattened_are_still_numbers(space):
    adapter = ObservationAdapter(Dict(a=space))
    assert (adapter.numbers, adapter.pixels) == (space.low.size, 0)


def test_the_replay_holds_each_frame_once_as_bytes_and_stacks_them_on_sampling():
    replay = Replay(Layout(1, 1, stack=2, pixels=2), 10, np.random.default_rng(0))
    frames = np.array([[0.5, 1, 2], [1.5, 3, 4], [2.5, 5, 255]])
    replay.add(frames[:2], [[0], [0]], [0, 0], frames[2], False)
    assert replay.steps.arrays["pixels"].tobytes() == bytes([1, 2, 3, 4])
    batch = n_step_transitions(replay, np.arange(2), 0.9, 1)
    assert batch.images.tolist() == [[1, 2, 1, 2], [1, 2, 3, 4]]
    assert batch.next_images.tolist() == [[1, 2, 3, 4], [3, 4, 5, 255]]
    assert batch.next_observations.tolist() == [[0.5, 1.5], [1.5, 2.5]]


@pytest.mark.parametrize(("side", "reach"), [(24, 1), (7, 0)])
def test_a_shift_moves_an_image_by_a_pixel_and_repeats_its_edge(side, reach):
    whitening = Whitening(Image((), (side, side, 1)), np.arange(side * side)[None])
    pixels = np.random.default_rng(0).integers(256, size=(side, side))
    padded = np.pad(pixels, 1, "edge")
    whitening.weight.copy_(torch.eye(16))
    moved = [padded[1 + y :, 1 + x :][:side, :side].ravel() for y, x in reach * np.array(SHIFTS)]
    shifted = whitening(np.uint8([pixels.ravel()] * 9), np.arange(9))
    assert shifted.tolist() == np.array(moved)[:, whitening.patches[0].ravel()].tolist()


def test_the_encoder_learns_and_its_operations_compute_what_it_does(trained):
    parts = small_parts(*PARTS, f"init_from={trained(*PARTS)}/last.ckpt")
    agent, policy, fresh = parts.agent, load_policy("run/last.ckpt"), small_parts(*PARTS)
    flat = policy.flatten(episode())
    inputs = np.hstack([flat[:-1], flat[1:]])
    with torch.no_grad():
        wanted = agent.actor(agent.network_inputs(inputs)).tanh().numpy()
    assert np.ptp(wanted) > 1e-3
    assert policy.vectors(inputs) == pytest.approx(wanted, abs=1e-5)
    assert quickest_actor(policy.operations)(inputs[3]) == pytest.approx(wanted[3], abs=1e-5)
    for before, after in zip(fresh.agent.image_encoder, agent.image_encoder, strict=True):
        assert not torch.equal(before.weights, after.weights)
    parts.close()
    fresh.close()


def test_a_resumed_run_is_the_same_run(trained, command):
    trained(*PARTS)
    assert command("train", *small(*PARTS, "stop.max_episodes=4", "run_dir=parts")).code == 0
    assert command("train", "--resume", "parts", "stop.max_episodes=6").code == 0
    assert_same_training("run", "parts")


@pytest.mark.parametrize("embedding", [0, 8])
def test_learned_noise_reads_the_images_features(here, embedding):
    noise = "noise.entropy=-1", "noise.sigma_octaves=0", "backend=fused"
    settings = DOT, *QUICK, *noise, f"critics.embedding={embedding}", "stop.max_episodes=4"
    train(small(*settings, "soft_update.every=16", "run_dir=run"), progress=False)
    parts = small_parts(*settings, "init_from=run/last.ckpt")
    env = Dot()
    flat = load_policy("run").flatten([env.reset(seed=seed)[0] for seed in range(4)])
    inputs = np.hstack([flat, flat[::-1]])
    with torch.no_grad():
        wanted = parts.agent.entropy.sigmas(parts.agent.network_inputs(inputs)).tanh().numpy()
    assert np.ptp(wanted) > 1e-4
    assert run(parts.agent.sigma_operations(), inputs) == pytest.approx(wanted, abs=1e-5)
    parts.close()


def test_a_worker_sends_its_frames_and_scores_a_policy_as_the_main_process_does(command):
    settings = *PARTS, "backend=torch", "stop.max_episodes=4", "env.workers=1", "run_dir=run"
    assert command("train", *small(*settings)).code == 0
    there, here = (
        json.loads(command("evaluate", "run", "--json", "--episodes=2", f"env.workers={n}").out)
        for n in (1, 0)
    )
    assert there["returns"] == pytest.approx(here["returns"], rel=1e-4)
    cameras = np.load("run/observations-for-export.npy")[:, 1 : 1 + 24 * 24 * 3]
    assert (cameras.max(axis=1) == 255).all()  # the dot


def test_a_run_that_starts_from_an_untrained_policy_fits_its_whitening(trained, command):
    untrained = trained(*PARTS, "stop.max_episodes=1")
    settings = *PARTS, "backend=torch", "stop.max_episodes=4", f"init_from={untrained}"
    assert command("train", *small(*settings, "run_dir=next")).code == 0
    for folder, is_fitted in ("run", False), ("next", True):
        weights = torch.load(f"{folder}/last.ckpt", weights_only=True)["state_dict"]
        assert weights["whitening_encoder.0.weight"].any() == is_fitted


def test_a_policy_takes_whole_images_with_no_torch_and_refuses_scaled_ones(trained):
    code = f"""
import sys
from ddpg_lightning import load_policy
policy = load_policy({str(trained(*PARTS).resolve())!r})
assert policy(policy.observation_space.sample()).shape == (1,) and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
    seen = episode()[0]
    with pytest.raises(InputError, match=r"\['camera'\] is an image, and must hold whole numbers"):
        load_policy("run")(seen | {"camera": seen["camera"] / 255})


def test_the_exports_reduce_images_as_the_policy_does(trained, command, monkeypatch):
    policy, steps = load_policy(trained(*PARTS)), episode()
    wanted = np.array([policy(each) for each in steps])
    assert command("export", "run", "dot.onnx").code == 0
    session = onnxruntime.InferenceSession("dot.onnx")
    state = np.zeros((1, policy.state_size), np.float32)
    for seen, action in zip(steps, wanted, strict=True):
        inputs = {name: each[None] for name, each in seen.items()} | {"state": state}
        found, state = session.run(["action", "next_state"], inputs)
        assert found[0] == pytest.approx(action, abs=1e-5)

    code, _, err = command("export", "run", "dot.fmu")
    assert (code, "no input for an image" in err, Path("dot.fmu").exists()) == (2, True, False)

    if not (compiler := find_compiler()):
        pytest.skip("no C compiler")
    whole = [np.array([each[name] for each in steps]) for name in ("camera", "map")]
    monkeypatch.setattr(policy.observations, "enlarged", lambda _: whole)
    source = policy_to_c(policy, "dot", "unchecked")
    output = run_c(source, "dot", policy, policy.flatten(steps), compiler, all_float=False)
    assert output.actions == pytest.approx(wanted, abs=1e-5)


def test_an_image_alone_trains_under_a_mask_and_is_audited(command):
    settings = small("env.id=tests.envs.cameras:MaskedDot", *QUICK, "stop.max_episodes=4")
    assert command("train", *settings, "backend=torch", "run_dir=run").code == 0
    assert command("audit", "run", "--steps=1000").code == 0
    policy, seen = load_policy("run"), Dot().reset(seed=0)[0]
    assert [policy(seen, action_masks=each) for each in np.eye(3)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("algorithm=intel_ac", "network.shared cannot be used with images"),
        ("replay.dual.enabled=true", "replay.dual cannot be used with images"),
        ("policy.guard=[{if: observation > 7, then: {action: {max: 0}}}]", "has no 'observation'"),
        ("replay.batch_size=65536", "Observe fewer images or channels"),
    ],
)
def test_what_cannot_work_with_images_is_refused(command, setting, message):
    code, _, err = command("train", DOT, "policy.stack=100", setting)
    assert (code, message in err) == (2, True), err


def test_a_flattened_image_that_is_too_large_is_refused_with_the_remedy(command):
    flat = "env.kwargs.shape=[200, 200, 3]", "env.wrappers=[FlattenObservation]"
    code, _, err = command("train", DOT, *flat, "replay.batch_size=65536")
    assert (code, "give it in its own shape, as uint8" in err) == (2, True), err


def test_the_racer_sees_at_each_decision_what_it_would_with_every_frame_drawn():
    plain, quick = gymnasium.make("CarRacing-v3"), DrawOnlyDecisions(gymnasium.make("CarRacing-v3"))
    assert (plain.reset(seed=0)[0] == quick.reset(seed=0)[0]).all()
    for step in range(1, 9):
        one, other = (env.step(np.float32([0.2, 1, 0])) for env in (plain, quick))
        assert ((one[0] == other[0]).all(), one[1]) == (step % 4 == 0, other[1])
