import importlib.metadata

import pytest

from ddpg_lightning.text import by_percent, readable


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((-7.461234,), "-7.4612"),
        ((1234.56,), "1,234.6"),
        ((-1.25e6,), "-1,250,000"),
        ((999.7, 3), "1,000"),
        ((12345.0, 4, "+"), "+12,345"),
        ((-0.0,), "0"),
        ((3e20,), "3e+20"),
    ],
)
def test_large_numbers_are_written_in_full(arguments, text):
    assert readable(*arguments) == text


def test_a_lead_is_a_share_of_the_baselines_size():
    leads = [by_percent(*pair) for pair in [(1.571, -9.032), (-0.02, 9), (30, 2), (1, 0)]]
    assert leads == [", by 17%", ", by 0.22%", ", by 1,500%", ""]


def test_the_version_is_printed(command):
    version = importlib.metadata.version("ddpg-lightning")
    assert command("--version").out == f"ddpg-lightning {version}\n"
