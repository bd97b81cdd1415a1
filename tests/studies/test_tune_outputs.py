import pytest

from ddpg_lightning.errors import InputError


def test_tune_keeps_a_users_own_best_yaml(in_process, project):
    (mine := project.path / "best.yaml").write_text("gamma: 0.9\n")
    for _ in range(2):
        with pytest.raises(InputError, match=r"best\.yaml exists"):
            in_process("tune", "--config=tiny.yaml", "--out=.", "--trials=1")
    assert mine.read_text() == "gamma: 0.9\n"
