import numpy as np
import pytest
import torch

from ddpg_lightning import InputError, load_policy
from ddpg_lightning.policy.file import policy_from_bytes, policy_to_bytes
from tests.helpers import fit, small_parts


@pytest.fixture(scope="module")
def trained():
    parts = small_parts("env.id=Pendulum-v1", "stop.max_episodes=2")
    fit(parts)
    return parts


def test_the_saved_policy_is_the_target_actor_with_its_scaling(trained):
    policy = policy_from_bytes(policy_to_bytes(trained.agent.target_policy()), "a test")
    observations, scaling = np.array(trained.dataset.episode.inputs), trained.dataset.scaling
    scaled = torch.tensor((observations - scaling.centre) * scaling.scale).float()
    actions = np.array([policy(observation) for observation in observations])
    assert actions == pytest.approx(2 * trained.agent.target_actor(scaled).tanh().numpy(), abs=1e-5)
    assert actions != pytest.approx(2 * trained.agent.actor(scaled).tanh().detach(), abs=1e-2)
    assert np.array_equal(2 * policy.vectors(observations), actions)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "checksum"),
        (lambda content: content.replace(b"Pendulum-v1", b"Pendulum-v0"), "checksum"),
        (lambda content: b"", "damaged"),
        (lambda content: content.replace(b"tanh", b"eval"), "damaged"),
        (lambda content: content.replace(b'version\\": 4', b'version\\": 9'), "newer"),
    ],
)
def test_a_bad_policy_file_is_refused(trained, tmp_path, spoil, message):
    path = tmp_path / "policy.safetensors"
    path.write_bytes(spoil(policy_to_bytes(trained.agent.target_policy())))
    with pytest.raises(InputError, match=message):
        load_policy(path)
