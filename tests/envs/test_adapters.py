import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ddpg_lightning.envs.spaces.actions import action_adapter
from ddpg_lightning.envs.spaces.observations import ObservationAdapter
from ddpg_lightning.envs.spaces.records import space_from_record, space_to_record

shapes = array_shapes(min_dims=0, max_dims=3, max_side=3)


@st.composite
def boxes(draw):
    dtype = np.dtype(draw(st.sampled_from(["float16", "float32", "float64", "int8", "int64"])))
    if dtype.kind == "f":
        largest = 6e4 if dtype.itemsize == 2 else 1e10 - 1024  # the last float32 that is a bound
        numbers = st.floats(-largest, largest, width=8 * dtype.itemsize)
    else:
        numbers = st.integers(-127, 126) if dtype.itemsize == 1 else st.integers(-(10**9), 10**9)
    ends = np.sort(draw(arrays(dtype, (2, *draw(shapes)), elements=numbers)), axis=0)
    ends += 0  # NumPy cannot sample between 0 and −0
    return spaces.Box(np.asarray(ends[0]), np.asarray(ends[1]), dtype=dtype.type)


@st.composite
def multi_discretes(draw):
    shape = draw(array_shapes(max_dims=2, max_side=3))
    counts = draw(arrays(np.int64, shape, elements=st.integers(1, 4)))
    start = draw(arrays(np.int64, shape, elements=st.integers(-9, 9)))
    return spaces.MultiDiscrete(counts, draw(st.sampled_from([np.int8, np.int64])), start=start)


leaves = st.one_of(
    boxes(),
    st.builds(spaces.Discrete, st.integers(1, 6), start=st.integers(-9, 9)),
    multi_discretes(),
    st.builds(spaces.MultiBinary, st.integers(1, 4) | array_shapes(min_dims=2, max_side=2)),
)
nested = st.recursive(
    leaves,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text(max_size=3), parts, min_size=1, max_size=3).map(spaces.Dict)
    ),
    max_leaves=4,
)


@given(space=leaves, data=st.data())
def test_every_action_is_inside_its_space_and_in_its_dtype(space, data):
    adapter = action_adapter(space)
    vector = data.draw(arrays(np.float32, adapter.size, elements=st.floats(-1, 1, width=32)))
    for action in adapter.best(vector), adapter.roulette(vector, np.random.default_rng(0)):
        assert space.contains(action)
        assert action.dtype == space.dtype


@given(space=boxes())
def test_the_ends_of_the_range_reach_the_bounds(space):
    adapter = action_adapter(space)
    rounding = 1e-12 * max(float(np.abs(space.low).max()), float(np.abs(space.high).max())) + 1e-300
    for end, bound in (-1.0, space.low), (1.0, space.high):
        assert adapter.best(np.full(adapter.size, end)) == pytest.approx(bound, abs=rounding)


@given(space=nested, seed=st.integers(0, 100))
def test_observations_flatten_as_in_gymnasium(space, seed):
    space.seed(seed)
    observation = space.sample()
    flat = ObservationAdapter(space).flatten(observation)
    assert flat.tolist() == spaces.flatten(space, observation).tolist()


@given(space=nested)
def test_a_space_survives_its_file(space):
    record = space_to_record(space)
    restored = space_from_record(json.loads(json.dumps(record)))
    assert space_to_record(restored) == record
    space.seed(0)
    assert restored.contains(space.sample())


def test_each_integer_gets_an_equal_stretch():
    adapter = action_adapter(spaces.Box(3, 6, (1,), np.int32))
    vectors = [-1, -0.51, -0.49, -0.01, 0.01, 0.49, 0.51, 1]
    assert [adapter.best(np.array([x]))[0] for x in vectors] == [3, 3, 4, 4, 5, 5, 6, 6]


def test_the_articles_roulette_and_argmax():
    adapter, rng = action_adapter(spaces.Discrete(3)), np.random.default_rng(0)
    vector = np.array([-1.0, 0.0, 1.0])
    drawn = np.bincount([adapter.roulette(vector, rng) for _ in range(6000)]) / 6000
    assert drawn.tolist() == pytest.approx([0, 1 / 3, 2 / 3], abs=0.02)
    assert adapter.best(vector) == 2


@given(space=leaves.filter(lambda space: not isinstance(space, spaces.Box)), data=st.data())
def test_a_redrawn_vector_stands_for_the_same_action(space, data):
    adapter = action_adapter(space)
    numbers = st.floats(-1, 1, width=32)
    vectors = data.draw(arrays(np.float32, (2, 3, adapter.size), elements=numbers))
    redrawn = adapter.equivalent(vectors, np.random.default_rng(0))
    assert np.abs(redrawn).max() <= 1
    for index in np.ndindex(2, 3):
        assert np.array_equal(adapter.best(redrawn[index]), adapter.best(vectors[index]))


def test_redrawn_vectors_fill_their_actions_region_evenly():
    vectors = np.tile([0.1, 0.2, 0.1], (20_000, 1))
    redrawn = action_adapter(spaces.Discrete(3)).equivalent(vectors, np.random.default_rng(0))
    # The largest of three uniform numbers has a mean of 1/2, and the others of -1/4.
    assert redrawn.mean(axis=0) == pytest.approx([-0.25, 0.5, -0.25], abs=0.01)
