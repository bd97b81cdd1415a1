"""What survives the merge of a config's layers, and which keys change others."""

import pytest

from ddpg_lightning import InputError, load_config
from ddpg_lightning.config.yaml_text import parse_yaml


def test_code_that_was_passed_survives_the_merge():
    def code(*arguments):
        return 0

    names = dict.fromkeys(["env.id", "baseline", "imitate", "data.reward"], code)
    lists = dict.fromkeys(["env.wrappers", "evaluation.env.wrappers"], code)
    metric = {"env.metrics.wear": {"function": code, "reduction": "min"}}
    config = load_config(names | lists | metric, ["env.metrics.heat=sum"])
    env, held_out = config.env, config.evaluation.env
    passed = [env.id, config.baseline, config.imitate, config.data.reward]
    passed += [env.wrappers[0]["name"], held_out.wrappers[0]["name"]]
    assert [each.code for each in [*passed, env.metrics["wear"]["function"]]] == [code] * 7
    assert env.metrics["heat"] == "sum"


def test_a_reward_for_logs_must_name_code():
    with pytest.raises(InputError, match=r"data.reward must be null or module:Name"):
        load_config(None, ["env.id=X", "data.reward=reward"])


@pytest.mark.parametrize(
    ("file", "typed", "first_gamma"),
    [
        ({}, [], "adaptive"),
        ({}, ["gamma=0.99"], None),
        ({}, ["gamma=0.99", "anneal.first_gamma=adaptive"], "adaptive"),
        ({"gamma": 0.9, "anneal.first_gamma": "adaptive"}, ["seed=1"], "adaptive"),
        ({"anneal.first_gamma": "adaptive"}, ["gamma=0.9"], None),
        ({"anneal.first_gamma": 0.5}, ["gamma=0.9"], 0.5),
    ],
)
def test_a_gamma_that_is_set_later_than_its_rule_replaces_it(file, typed, first_gamma):
    assert load_config(file | {"env.id": "X"}, typed).anneal.first_gamma == first_gamma


@pytest.mark.parametrize(
    ("file", "typed", "per_episode"),
    [
        ({}, ["updates.per_step=0.25"], 0),
        ({"updates.per_step": 0.25}, ["updates.per_step=1"], 600),
        ({}, ["updates.per_step=2"], 600),
        ({"updates.per_episode": 600}, ["updates.per_step=0.25"], 0),
        ({"updates.per_episode": 300}, ["updates.per_step=0.25"], 300),
        ({"updates.per_episode": 600, "updates.per_step": 0.25}, [], 600),
    ],
)
def test_few_updates_turn_off_only_the_presets_extra_ones(file, typed, per_episode):
    assert load_config(file | {"env.id": "X"}, typed).updates.per_episode == per_episode


@pytest.mark.parametrize(
    "text",
    [
        "[" + "1," * 10_001 + "]",
        f"[&a {'x' * 100_000}, *a, *a]",
        "\n".join(
            ["a0: &a0 {x: 1}", *(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(40))]
        ),
    ],
    ids=["a long list", "repeated text", "merges"],
)
def test_a_document_is_measured_with_its_aliases_expanded(text):
    with pytest.raises(InputError, match="past the limit"):
        parse_yaml(text, "the file")


@pytest.mark.parametrize(
    ("setting", "bins"),
    [
        ("loss.name=huber", None),
        ("target.compression=2", None),
        ("loss.name=own:Loss", 48),
        ("target.name=own:Target", 48),
        ("network.critic.name=own:Q", 48),
    ],
)
def test_a_presets_bins_yield_only_to_what_rules_them_out(setting, bins):
    for file in {"env.id": "X"}, load_config(None, ["env.id=X"]):
        critics = load_config(file, [setting]).critics
        assert (critics.bins, critics.embedding) == (bins, None)
