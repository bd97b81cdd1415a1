"""`data`: what reaches the replay, from files as people save them."""

from pathlib import Path

import numpy as np
import pytest

from ddpg_lightning import InputError, resume
from ddpg_lightning.training.join_logs import teaching_weights
from tests.helpers import assert_carried_on, rows, small_parts
from tests.start.test_imitating import HERE, LEDGE, Ledge

CLEAN = """\
episode,step,observation,action,reward,terminated
1,0,0.5,-2.5,0.65,0
1,1,0.35,1,0.48,0
1,2,0.52,,,
2,0,-0.5,-5,-0.1,1
3,0,0.25,0,0.7,0
3,1,0.3,2,0.44,0
"""
# Observations, their successors, actions, rewards and discounts.
TRANSITIONS = [
    [0.5, 0.35, -0.5, 0.25],
    [0.35, 0.52, -0.5, 0.3],
    [-0.5, 0.2, -1, 0],
    [0.65, 0.48, -0.1, 0.7],
    [0.99, 0.99, 0, 0.99],
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def loaded(content, *overrides):
    Path("log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return transitions(small_parts(*LEDGE, "data=log.csv", *overrides).dataset)


def transitions(dataset):
    block, _ = dataset.sampler().relabelled(np.arange(len(dataset.store.replay)), 1)
    return np.column_stack(block[:5]).T


def edited(edit, text=CLEAN):
    return "".join(edit(line) + "\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        CLEAN.upper().replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        f"Anlage 2; März, in °C\n;;\n{EUROPEAN};;;;;\n".encode("cp1252"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("terminated\n", "terminated\n-,-,m,V,EUR,\n") + "Total,4,1.4,-4.5,2.2,1\n",
        edited(lambda line: f'note,"a, b",{line},'),
        edited(lambda line: " " + line.replace(",", " , ")),
        edited(lambda line: ",".join(f'"{cell}"' for cell in line.split(";")), EUROPEAN),
        edited(lambda line: line.partition(",")[2]),
        CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",TRUE\n"),
    ],
)
def test_a_file_as_people_save_it(content, here):
    assert loaded(content) == pytest.approx(np.array(TRANSITIONS))


@pytest.mark.parametrize("cell", ["1.250,5", "1 250,5", "1,250.5"])
def test_thousands_that_leave_no_doubt(cell, here):
    assert loaded(EUROPEAN.replace("0,48", cell))[3, 1] == 1250.5


def test_columns_are_found_by_env_names_or_by_the_mapping(here):
    content = CLEAN.replace("observation", "Gap").replace("action", "FC101.OP [V]")
    mapped = "env.names=[gap]", "data.columns={action: 'FC101.OP [V]'}"
    assert loaded(content, *mapped) == pytest.approx(np.array(TRANSITIONS))


def timed(times):
    return "Time,observation,action,reward\n" + "".join(f"{time},0,0,0\n" for time in times)


TIMED = timed(f"2026-03-01 10:{minute:02}:00" for minute in [*range(20), 25])


@pytest.mark.parametrize(
    "days", [("03/01/2026 ", "03/02/2026 "), ("01.03.2026 ", "02.03.2026 "), ("", "")]
)
def test_midnight_is_no_gap(days, here):
    times = [f"{days[0]}23:5{minute}" for minute in range(10)] + [f"{days[1]}00:00"]
    assert loaded(timed(times)).shape == (5, 10)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("0.35", ""), "row 3, column 'observation': the cell is empty"),
        ("Title\n\n" + CLEAN.replace("0.48", "Bad"), "row 5, column 'reward': 'Bad' is not a"),
        (CLEAN.replace("-2.5,0.65", ","), "row 2, column 'action': the cell is empty"),
        (
            CLEAN.replace("-2.5", "5.5"),
            "row 2, column 'action': '5.5' is outside the bounds, -5 to",
        ),
        (CLEAN.replace("3,1,", "3,2,"), "row 7, column 'step'"),
        (CLEAN.replace("reward", "rewards"), "row 1: there is no column 'reward'. Did you mean"),
        (CLEAN.replace("0.48", "0,48"), "row 3: it has more cells"),
        (CLEAN.replace("0.48", '"1,480"'), "row 3, column 'reward': '1,480' could have decimals"),
        (EUROPEAN.replace("0,48", "1.480"), "row 3, column 'reward': '1.480' could have decimals"),
        (CLEAN.replace("step", "ACTION").replace("action", "Action"), "2 columns are named"),
        (CLEAN.replace(",", "\t").replace("0.48", "1,480"), "'1,480' could have decimals"),
        (TIMED, "row 22, column 'Time'"),
        (TIMED.replace("reward\n", "reward\nUTC,1/min,V,-\n"), "row 23, column 'Time'"),
        (TIMED.replace("2026-03-01 10:03:00", ""), "row 5, column 'Time'"),
        (CLEAN.replace("1,1,0.35,1,0.48,0", "#N/A," * 6), "'#N/A' is not a number"),
        ("observation;action;reward\n990;0;0\n1.250;0;0\n", "row 3, column 'observation'"),
        (CLEAN.partition("\n")[0], "has no step"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_placed(content, words, here):
    with pytest.raises(InputError, match=r"data: log\.csv") as error:
        loaded(content)
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("replay.capacity=3", "the replay holds 3"),
        ("data=other.csv", "no log file at 'other.csv'"),
        ("data.columns.acton=u", "Did you mean 'action'"),
        ("policy.action_repeat=2", "episode 1 changes it at step 1"),
        (
            "env.wrappers=[{name: RescaleAction, args: {min_action: 5, max_action: 6}}]",
            "the action",
        ),
    ],
)
def test_refusals(setting, words, here):
    with pytest.raises(InputError, match=words):
        loaded(CLEAN, setting)


@pytest.mark.parametrize(
    "settings",
    [
        [*LEDGE, "env.wrappers=TimeAwareObservation", "env.max_episode_steps=9", "policy.stack=2"],
        [
            "env.id=Pendulum-v1",
            "env.max_episode_steps=30",
            "policy={max_move: 0.5, track: [0, 1], action_repeat: 2}",
        ],
        ["env.id=FrozenLake-v1"],
    ],
    ids=["wrapped", "with memory", "discrete"],
)
def test_evaluate_writes_what_the_policy_saw_and_did(settings, train_small, command):
    from ddpg_lightning.evaluation.saved import open_saved

    train_small(*settings, "stop.max_episodes=1", "evaluation.episodes=1", "run_dir=run")
    assert command("evaluate", "run", "--episodes=3", "--data=all.csv", "--trace=one.csv").code == 0
    player, inputs = open_saved(Path("run")).player, []
    player.actor = lambda seen: inputs.append(seen.copy()) or player.policy.vectors(seen)
    score = player.play(range(3))
    dataset = small_parts(*settings, "data=all.csv").dataset
    block = dataset.sampler().relabelled(np.arange(len(dataset.store.replay)), 1)[0]
    assert block.observations == pytest.approx(np.array(inputs), abs=1e-4)
    assert block.rewards.sum() == pytest.approx(sum(score.returns), rel=1e-5)
    assert (block.discounts == 0).sum() == sum(score.terminated)
    assert len(small_parts(*settings, "data=one.csv").dataset.store.replay.episodes) == 1


def test_only_good_episodes_teach():
    weights = teaching_weights(np.array([0.0, 0, 10, 10]), np.ones(4), np.ones(4, bool))
    assert weights == pytest.approx([0.0695, 0.0695, 1, 1], abs=1e-4)


def test_logs_teach_before_the_first_step_and_a_resumed_run_needs_no_file(train_small, command):
    train_small(*LEDGE, "stop.max_episodes=1", "run_dir=poor")
    command("evaluate", "poor", f"--baseline={HERE}:slow", "--episodes=10", "--data=log.csv")
    settings = *LEDGE, "data=*.csv", "require.terminated.max=0"
    train_small(*settings, "run_dir=whole", "stop.max_episodes=4")
    train_small(*settings, "run_dir=parts", "stop.max_episodes=2")
    Path("log.csv").unlink()
    resume("parts", ["stop.max_episodes=4"], progress=False)
    assert_carried_on("whole", "parts")
    assert {row["length"] for row in rows("whole/episodes.csv")} == {25}


def test_a_logged_action_is_an_imitation_target_under_another_goal_too(train_small, command):
    point = "env.id=tests.start.goals:Bits"
    train_small(point, "stop.max_episodes=1", "run_dir=run")
    command("evaluate", "run", "--episodes=5", "--data=logs.csv")
    dataset = small_parts(point, "data=logs.csv").dataset
    block = dataset.sampler().block(0, 2).transitions
    assert (block.imitation_weights > 0).all()
    assert (block.imitation_targets.argmax(-1) == block.actions.argmax(-1)).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_with_goals(here, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    from tests.start.goals import Bits

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(here))
    bits = np.eye(3, 8, dtype=np.int8).cumsum(axis=0, dtype=np.int8)
    episode = EpisodeBuffer(
        observations={"achieved_goal": bits, "desired_goal": np.ones_like(bits)},
        actions=np.array([1, 2]),
        rewards=[0.0, 0.0],
        terminations=[False, False],
        truncations=[False, True],
    )
    spaces = {"observation_space": Bits.observation_space, "action_space": Bits.action_space}
    minari.create_dataset_from_buffers("bits-v0", [episode], **spaces)
    for name in "minari:bits-v0", "bits-v0":
        dataset = small_parts("env.id=tests.start.goals:Bits", f"data={name}").dataset
        block, changed = dataset.sampler().relabelled(np.ones(20, int), 1)
        assert (block.actions.argmax(axis=1) == 2).all()
        assert (block.next_observations[changed] == np.tile(bits[2], 2)).all()
        assert set(block.rewards[changed]) == {1}
    with pytest.raises(InputError, match="bits-v0 is of another environment"):
        small_parts("data=bits-v0")
    with pytest.raises(InputError, match="minari download other-v0"):
        small_parts("data=minari:other-v0")


def test_a_simulator_that_resets_itself_is_logged_to_its_true_end(train_small, command):
    train_small(*LEDGE, "stop.max_episodes=1", "run_dir=run")
    command("evaluate", "run", "--episodes=2", "--data=plain.csv")
    command("evaluate", "run", "--episodes=2", "--data=own.csv", f"--env={__name__}:ResetsItself")
    assert Path("own.csv").read_text() == Path("plain.csv").read_text()


class ResetsItself(Ledge):
    def step(self, action):
        observation, reward, *ends, _ = super().step(action)
        if any(ends):
            return self.reset()[0], reward, *ends, {"final_obs": observation}
        return observation, reward, *ends, {}
