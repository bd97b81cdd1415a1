import itertools
import random

import numpy as np
import pytest
from gymnasium import spaces

from ddpg_lightning import InputError
from ddpg_lightning.config.conditions import parse_condition
from ddpg_lightning.config.exclusion import Exclusion
from ddpg_lightning.config.guard_rules import checked_rules
from ddpg_lightning.envs.spaces.actions import action_adapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.policy.guard import Guard

PLANE, VALVE = spaces.Box(-9, 9, (2,)), spaces.Box(-2, 2, (1,))
GRID = np.array(list(itertools.product(np.arange(-4, 4.1, 0.5), repeat=2)))


def guard_of(*rules, seen=PLANE, acted=VALVE, names=("x", "y")):
    rules = checked_rules("policy.guard", [{"if": text, "then": then} for text, then in rules])
    return Guard(rules, ObservationAdapter(seen), action_adapter(acted), names, ["valve"])


def drawn_number(rng, depth, signs):
    if not depth or rng.random() < 0.3:
        return rng.choice(["x", "y", "x", "y", "1", "2", "-0.5"])
    left, right = (drawn_number(rng, depth - 1, signs) for _ in range(2))
    return rng.choice([f"abs({left})", f"-({left})", *(f"({left} {s} {right})" for s in signs)])


def drawn_condition(rng, depth=2, signs="+-*"):
    if not depth or rng.random() < 0.3:
        sign = rng.choice(["<", "<=", ">", ">=", "==", "!=", "< x <="])
        return f"{drawn_number(rng, 2, signs)} {sign} {drawn_number(rng, 1, signs)}"
    left, right = (drawn_condition(rng, depth - 1, signs) for _ in range(2))
    return rng.choice([f"not ({left})", f"({left}) and ({right})", f"{left} or {right}"])


def test_a_condition_means_what_it_does_in_python():
    rng = random.Random(0)
    for text in [drawn_condition(rng) for _ in range(100)] + ["x**2 + y**2 < 4 / +2"]:
        code = compile(text, "", "eval")
        expected = [bool(eval(code, {"x": x, "y": y})) for x, y in GRID.tolist()]
        assert guard_of((text, "fallback")).applies(GRID)[0].tolist() == expected, text


def test_conditions_that_are_shown_to_exclude_each_other_do():
    rng, shown = random.Random(1), 0
    for _ in range(200):
        pair = drawn_condition(rng, 1), drawn_condition(rng, 1)
        if Exclusion().holds(*map(parse_condition, pair)):
            shown += 1
            assert not guard_of(*((each, "fallback") for each in pair)).applies(GRID).all(0).any()
        assert Exclusion().holds(*map(parse_condition, (pair[0], f"not ({pair[0]})")))
    assert shown > 20


@pytest.mark.parametrize(
    ("first", "second", "conflicts"),
    [
        ("x < 1", "x >= 1", False),
        ("x <= 1", "x >= 1", True),
        ("x < 2e-9", "x > 1e-9", True),
        ("x < 1", "y > 5", True),
        ("x < 1", "y > 5 and not (x < 1)", False),
        ("abs(x - y) < 1", "x > 3 and 2 * y < 4", False),
        ("abs(x - y) < 1", "x > 3 and 2 * y < 4.1", True),
        ("x * y > 3", "x * y < 2", False),
    ],
)
def test_rules_conflict_only_if_both_can_apply(first, second, conflicts):
    rules = (first, {"valve": {"max": 0}}), (second, {"valve": {"min": 1}})
    if conflicts:
        with pytest.raises(InputError, match="no value of valve is both at most 0 and at least 1"):
            guard_of(*rules)
    else:
        assert len(guard_of(*rules).rules) == 2


@pytest.mark.parametrize(
    ("text", "then", "message"),
    [
        ("print('x') > 0", "fallback", "is not allowed"),
        ("x.real > 0", "fallback", "has no 'x.real'"),
        ("x = 1", "fallback", "cannot be read: invalid syntax"),
        ("x < 1  # low\nor y > 2", "fallback", "takes no comment"),
        ("x", "fallback", "'x' is no comparison"),
        ("x < 1e999", "fallback", "is not allowed"),
        ("x < " + "1 + " * 100 + "1", "fallback", "limit of 300 characters"),
        ("z < 1", "fallback", "has no 'z'. It has x, y. env.names"),
        ("x < 1", "stop", "each rule of policy.guard must be"),
        ("x < 1", {"valv": 0}, "Did you mean 'valve'"),
        ("x < 1", {"valve": {"most": 0}}, "a min, a max or both"),
        ("x < 1", {"valve": {"min": 1, "max": 0}}, "its min is above its max"),
        ("x < 1", {"valve": {"max": -3}}, "no value of valve is at most -3. It runs from -2 to 2"),
    ],
)
def test_a_wrong_rule_is_refused(text, then, message):
    with pytest.raises(InputError, match=message):
        guard_of((text, then))


def test_rules_too_intricate_to_compare_are_refused():
    many = " + ".join(f"abs(x{n})" for n in range(20))
    with pytest.raises(InputError, match="too complex"):
        guard_of((f"{many} < 1", {"valve": 0}), (f"{many} > 2", {"valve": 1}))


def test_a_limit_is_rounded_to_the_side_that_keeps_it():
    guard = guard_of(("x < 0", {"valve": {"min": -0.1, "max": 0.1}}), ("x > 0", {"valve": 0.3}))
    lowest, highest = (float(guard.limited(np.array([-1, 0]), [a])[0]) for a in (-2, 2))
    assert -0.1 < lowest == -highest < -0.09999999
    assert guard.limited(np.array([1, 0]), [2]) == np.float32(0.3)
    assert guard.limited(np.array([0, 0]), [2]) == 2


def test_an_observation_at_a_rules_number_equals_it_in_its_own_precision():
    at = np.array([[0.1, 0], [np.float32(0.1), 0]])
    assert guard_of(("x <= 0.1", "fallback")).applies(at).tolist() == [[True, True]]
    wide = spaces.Box(-9, 9, (2,), np.float64)
    assert guard_of(("x <= 0.1", "fallback"), seen=wide).applies(at).tolist() == [[True, False]]


def test_a_comparison_that_is_not_defined_holds():
    guard = guard_of(("x / y > 1", "fallback"), ("y != 0 and x / y > 1", "fallback"))
    assert guard.applies(np.array([[0, 0], [-1, 0]])).tolist() == [[True, True], [False, False]]


def test_choices_are_read_and_limited_by_their_numbers():
    seen = spaces.Dict(mode=spaces.Discrete(3, start=5), room=spaces.Dict(lamps=PLANE))
    rule = "mode == 6 and room.lamps[1] > 0", {"valve": {"max": 2.5}}
    guard = guard_of(rule, seen=seen, acted=spaces.Discrete(4, start=1), names=())
    flats = np.array([[0, 1, 0, 0, 1], [0, 0, 1, 0, 1], [0, 1, 0, 1, 0]])
    assert [guard.limited(flat, 4) for flat in flats] == [2, 4, 4]
