import dataclasses
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ddpg_lightning import InputError, load_config
from ddpg_lightning.config.loading import config_from_dict, config_to_yaml, value_at
from ddpg_lightning.config.yaml_text import parse_yaml
from tests.helpers import ROOT

CLEAN = "env:\n  id: Pendulum-v1\nreplay:\n  capacity: 1000000\ngamma: 1.0\n"


def from_file(content, *overrides):
    Path("c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config("c.yaml", overrides)


def test_the_command_line_beats_the_file_which_beats_the_preset_and_the_schema(here):
    text = "algorithm: td3\nenv: {id: X}\nnoise: {sigma: 0.7}\nreplay: {batch_size: 7}\n"
    config = from_file(text, "replay.batch_size=9")
    assert (config.gamma, config.critics.count, config.noise.sigma) == (0.99, 2, 0.7)
    assert config.replay.batch_size == 9
    assert from_file(text, "algorithm=ddpg").critics.count == 1


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("1000000", "'1000000'"),
        CLEAN.replace("1.0\n", "1"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("env:\n  id", "env.id"),
        "\ufeff" + CLEAN,
        "# Wärmepumpe 热泵\n---\n" + CLEAN + "stop:\n",
        CLEAN.encode("utf-16"),
    ],
)
def test_a_file_as_people_type_it_equals_the_clean_one(here, typed):
    config = from_file(typed)
    assert config_to_yaml(config) == config_to_yaml(from_file(CLEAN))
    assert repr((config.replay.capacity, config.gamma)) == "(1000000, 1.0)"


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("stop.max_steps=2.5e4", 25_000),
        ("stop.threshold=-200", -200.0),
        ("stop.threshold=None", None),
        ("seed=010", 10),
        ("run_dir=007", "007"),
        ("network.hidden=[64,1e2]", [64, 100]),
        ("env.kwargs={home: '${oc.env:HOME}'}", {"home": "${oc.env:HOME}"}),
    ],
)
def test_overrides_as_people_type_them(override, value):
    config = load_config(None, ["env.id=X", override])
    assert repr(value_at(config, override.partition("=")[0])) == repr(value)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("replay.batchsize=3", "unknown key 'replay.batchsize'. Did you mean 'replay.batch_size'?"),
        ("batch_size=3", "Did you mean 'replay.batch_size'?"),
        ("algorithm=td4", "Did you mean 'td3'?"),
        ("backend=fuse", "Did you mean 'fused'?"),
        ("gamma=1.5", "gamma must be at most 1"),
        ("gamma=.nan", "gamma must be a finite number"),
        ("gamma=nan", "gamma must be a finite number"),
        ("gamma=0,99", "gamma must be a finite number"),
        ("env.kwargs.g=.nan", "env.kwargs.g must not be NaN"),
        ("seed=1.5", "seed must be a whole number"),
        ("seed=true", "seed must be a whole number"),
        ("seed", "Write seed=VALUE"),
        ("network.hidden=64", "network.hidden must be a list"),
        ("network.hidden=[64,0]", "network.hidden must be at least 1"),
        ("stop=5", "stop holds keys"),
        ("env.id=Y", "duplicate key 'env.id'"),
        ("configs/lunar.yaml", "use --config"),
        ("loss.learn_weights=true", "needs loss.name=consensus"),
    ],
)
def test_a_mistake_gives_exit_2_and_names_the_key(command, override, message):
    code, out, err = command("train", "env.id=X", override)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def alias_bomb():
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    return "\n".join(["a0: &a0 x", *lines])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "gamma: 0.5\n", "line 6: duplicate key 'gamma'"),
        (CLEAN + "replay.capacity: 5\n", "duplicate key 'replay.capacity'"),
        (CLEAN + "version: 99\nnew_key: 1\n", "newer ddpg-lightning"),
        ("env:\n\tid: X\n", "line 2"),
        ("seed:\xa01\ngamma: 1\n", "no-break space"),
        ("hello", "must hold 'key: value' lines"),
        ("- a\n- b\n", "must hold 'key: value' lines"),
        ("", "env.id is not set"),
        ("env: {id: Wärme}".encode("latin-1"), "Save it as UTF-8"),
        ("seed: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("#" * 300_000, "limit of 256 KiB"),
        ("a: " + "[" * 5000, "limit of 20 levels"),
        ("a: &a [*a]", "an alias contains itself"),
        (alias_bomb(), "limit of 10,000 keys and values"),
    ],
    ids=lambda value: repr(value[-25:]),
)
def test_a_bad_file_is_refused_with_its_cause(here, content, message):
    with pytest.raises(InputError, match=message):
        from_file(content)


awkward = st.sampled_from(["${oc.env:HOME}", "\\${x}", "???", "1e6", "no", "null", "1:30", ""])
plain_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | awkward,
    lambda items: st.lists(items, max_size=3),
    max_leaves=4,
)


@settings(max_examples=25)
@given(value=plain_data)
def test_a_saved_config_gives_back_the_same_values(value):
    config = config_from_dict({"env": {"id": "X", "kwargs": {"value": value}}})
    again = config_from_dict(parse_yaml(config_to_yaml(config), "the saved config"))
    assert repr(again.env.kwargs["value"]) == repr(value)
    assert dataclasses.asdict(again) == dataclasses.asdict(config)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_each_shipped_config_names_a_real_task_and_a_budget(path):
    import gymnasium

    config = load_config(path)
    assert config.env.id in gymnasium.registry
    assert config.stop.max_episodes or config.stop.max_steps


def test_an_empty_mapping_drops_the_files_arguments(here):
    text = "env: {id: X, kwargs: {a: 1}}"
    assert from_file(text, "env.kwargs.b=2").env.kwargs == {"a": 1, "b": 2}
    assert from_file(text, "env.kwargs={}").env.kwargs == {}


def test_a_preset_that_a_whole_config_hides_is_pointed_out(here, caplog):
    from_file(CLEAN, "algorithm=multi_ema_ddpg", "loss.learn_weights=true")
    assert not caplog.text
    from_file(config_to_yaml(from_file(CLEAN)), "algorithm=td3")
    assert "algorithm=td3 changes nothing" in caplog.text


@pytest.mark.parametrize("key", ["colour", "verbose", "oops"])
def test_a_key_that_is_like_none_gets_no_suggestion(command, key):
    assert "Did you mean" not in command("train", "env.id=X", f"{key}=1").err


def test_values_that_together_could_not_be_read_back_are_refused():
    half, deep = ["x" * 1000] * 150, json.loads("[" * 19 + "0" + "]" * 19)
    with pytest.raises(InputError, match="merged config is larger than the limit"):
        load_config({"env": {"id": "X", "kwargs": {"a": half}}, "evaluation.env.kwargs.b": half})
    with pytest.raises(InputError, match="merged config is past the limit of 20 levels"):
        load_config({"env": {"id": "X", "kwargs": {"a": deep}}})


def test_changing_a_config_changes_no_later_one(here):
    text = "env: {id: X, kwargs: {a: [1]}}"
    first = from_file(text)
    first.env.kwargs["a"].append(2)
    first.network.hidden.clear()
    assert (from_file(text).env.kwargs, bool(from_file(text).network.hidden)) == ({"a": [1]}, True)


def test_an_array_too_large_for_a_config_is_named():
    with pytest.raises(InputError, match=r"env.kwargs.weather has more than .* pass its path"):
        load_config({"env": {"id": "X", "kwargs": {"weather": [0.5] * 17_520}}})
