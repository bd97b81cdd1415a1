import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from ddpg_lightning import InputError, fitted_plant, load_config, load_policy, train
from ddpg_lightning.audit.evidence import audit
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.plant import scoring
from ddpg_lightning.plant.env import limited_env
from ddpg_lightning.plant.file import read_plant
from ddpg_lightning.plant.identify import identify, refuse_uninformative
from ddpg_lightning.plant.recording import record_from_files
from ddpg_lightning.training.from_logs import on_plant, with_memory
from tests.helpers import ROOT
from tests.plant import tank

SMALL = ["network.hidden=[32, 32]", "replay.batch_size=64", "evaluation.episodes=3"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its reward is a column, and so is a metric that it bounds."""
    folder = tmp_path_factory.mktemp("plant")
    keys = [tank.write_logs(folder / "tank.csv"), *tank.COLUMNS, *SMALL, "stop.max_steps=2000"]
    keys += ["env.metrics={power: mean, level: max}", "require.power.max=6"]
    keys += ["baseline=tests.plant.tank:sluggish", f"run_dir={folder / 'run'}"]
    result = train(keys, progress=False)
    (folder / "tank.csv").unlink()
    return result


def record_of(*keys):
    config = load_config(None, keys)
    return record_from_files(config.env, config.data, config.policy.track)


def test_the_policy_beats_the_logs_controller_on_the_true_plant(run, command):
    flags = ["--env=tests.plant.tank:Tank", "env.metrics={}", "require={}", "--episodes=10"]
    scores = json.loads(command("evaluate", run.run_dir, "--json", *flags)[1])
    assert "model" not in scores
    assert scores["baseline"]["interval"][0] > 0
    assert run.summary["model"]["beats_logs"]
    assert run.summary["model"]["returns"] == pytest.approx([scores["mean"]] * 4, abs=1)


def test_the_fit_is_reported(run):
    fit = run.summary["model"]["fit"]
    assert (fit["history"], fit["dead_time"], fit["has_linear"]) == (1, 0, True)
    assert fit["errors"]["level"]["model"] < 0.02 < 0.2 < fit["errors"]["level"]["no_change"]
    assert (run.run_dir / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_the_logged_actions_give_the_logged_episode(run):
    seen, actions, rewards = list(tank.logged())[3]
    env = fitted_plant(str(run.run_dir))
    assert env.reset(seed=0, options={"start": 3 * tank.LENGTH})[0] == pytest.approx(seen[0])
    observations, paid, _, truncated, infos = zip(*map(env.step, actions), strict=True)
    assert np.array(observations) == pytest.approx(seen[1:], abs=1e-5)
    assert paid == pytest.approx(rewards, abs=1e-5)
    assert [info["power"] for info in infos] == pytest.approx(2 * actions[:, 0], abs=1e-5)
    assert truncated.index(True) == tank.LENGTH - 1


def test_only_training_is_penalised_and_mostly_far_from_the_logged_actions(run):
    plant = read_plant(run.run_dir / "plant.safetensors")
    assert not set(plant.held_out) & set(plant.trained_on)

    def paid(is_penalised, change):
        env = limited_env(plant, tank.reward, is_penalised, member=0)
        return env.step(np.add(tank.sluggish(env.reset(seed=0)[0]), change))[1]

    assert paid(True, 0.5) == paid(False, 0.5)
    assert paid(True, 2.4) < paid(False, 2.4) - 0.1


def test_a_moved_run_is_evaluated_resumed_exported_and_carried_on(run, here, command):
    shutil.copytree(run.run_dir, "moved")
    code, out, _ = command("evaluate", "moved", "--episodes=2", "env.kwargs.wanted=2")
    assert code == 0
    assert "ON THE MODEL, not the plant: 4 held-out models give a mean return of" in out
    assert "the logs show" not in out
    assert "on a fitted model" in command("export", "moved", "tank.c")[1]
    code, out, _ = command("train", "--resume", "moved", "stop.max_steps=2040")
    assert (code, "2,040 steps" in out, "ON THE MODEL" in out) == (0, True, True)
    keys = ["env.id=ddpg_lightning:fitted_plant", "env.kwargs.run=moved", "init_from=moved"]
    summary, _ = train([*keys, *SMALL, "stop.max_steps=20"], progress=False)
    assert summary["best_return"] > run.summary["model"]["logged_return"]


def test_it_is_audited_on_the_model(run):
    report = audit(run.run_dir, [], 1000, lambda *_: None)
    assert report["usual"]["agent"]["episodes"] > 1
    assert "It was fitted to logs" in report["untested"]["otherwise"][0]


def test_a_newer_or_a_damaged_plant_file_is_refused(here):
    metadata = {"ddpg_lightning": json.dumps({"version": 2})}
    safetensors.numpy.save_file({"x": np.zeros(1)}, "newer", metadata)
    Path("damaged").write_bytes(b"12345678")
    for name in "newer", "damaged":
        with pytest.raises(InputError, match=f"is (from a )?{name}"):
            read_plant(Path(name))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"dither": 0}, "closed loop with no excitation.*step test"),
        ({"gain": 0}, "no observed column responds"),
        ({"episodes": 2}, "needs 100 logged steps"),
    ],
)
def test_logs_that_cannot_show_the_actions_effect_are_refused(here, settings, cause):
    with pytest.raises(InputError, match=cause):
        train([tank.write_logs("tank.csv", **settings), *tank.COLUMNS])
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("level", "valve", "dither"),
    [(0.05, 1e-9, 0), (0.2, 1e-9, 0), (1e-9, 0.04, 0), (0.05, 0.04, 0.3)],
)
def test_rounding_is_no_excitation(here, level, valve, dither):
    """A PI loop acts on the true level, and each column is logged to a resolution."""
    rng, lines, true, draw, integral = np.random.default_rng(0), ["level,valve,reward"], 2, 0, 2
    for _ in range(1500):
        integral += 0.1 * (2 - true)
        action = integral + 2 - true + rng.normal(0, dither)
        lines.append(f"{round(true / level) * level},{round(action / valve) * valve},0")
        draw = 0.95 * draw + rng.normal(0, 0.015)
        true = 0.75 * true + 0.25 * action + draw
    Path("loop.csv").write_text("\n".join(lines))
    record = record_of("data=loop.csv", "data.observations=level", tank.COLUMNS[1])
    if dither:
        refuse_uninformative(record)
    else:
        with pytest.raises(InputError, match="closed loop with no excitation"):
            refuse_uninformative(record)


def exact(observation):
    return [np.clip(4 * observation[1] - 3 * observation[0], 0, 4)]


@pytest.mark.parametrize(("length", "episodes"), [(100, 1), (40, 3)])
def test_a_verdict_counts_each_logged_step_once(here, monkeypatch, length, episodes):
    monkeypatch.setattr(tank, "LENGTH", 130)
    keys = [tank.write_logs("one.csv", episodes=1), *tank.COLUMNS, tank.PAID]
    config = load_config(None, [*keys, f"env.max_episode_steps={length}"])
    env = on_plant(
        config, identify(record_from_files(config.env, config.data, config.policy.track), 0), False
    ).env
    good, poor = (
        baseline_player(x, env) for x in (f"{__name__}:exact", f"{tank.__name__}:sluggish")
    )
    figures = scoring.scores_on_members(good, range(20))
    assert (figures["episodes"], figures["beats_logs"]) == (episodes, episodes > 1)
    if episodes > 1:
        lagging = scoring.scores_on_members(poor, range(20))
        low, _ = lagging["lead_interval"]
        assert low <= 0 < figures["lead_interval"][0]
        assert "NOT clearly ahead: its lowest 95% interval is [" in scoring.model_lines(lagging)[1]
    assert (scoring.beats(good, poor), scoring.beats(poor, good)) == (episodes > 1, False)


@pytest.mark.parametrize(
    ("keys", "rival"),
    [
        ([], "the controller that wrote the logs"),
        (["env.randomize.wanted=[1.5, 2.5]", f"baseline={__name__}:exact"], "its baseline"),
    ],
)
def test_a_policy_that_is_not_ahead_says_so_wherever_it_goes(here, command, keys, rival):
    keys = [tank.write_logs("tank.csv"), *tank.COLUMNS, tank.PAID, *SMALL, *keys]
    summary, _ = train([*keys, "stop.max_steps=20", "run_dir=run"], progress=False)
    verdict = (
        f"DO NOT INSTALL THIS POLICY: even on the model, it is not clearly better than {rival}."
    )
    assert summary["cautions"][-1].startswith(verdict)
    assert verdict in load_policy("run").shortcomings()
    code, out, err = command("export", "run", "tank.c")
    assert (code, verdict in out) == (0, True), err
    assert "INSTALL" in Path("tank.c").read_text()


def test_a_tracked_set_point_is_no_input_of_the_plant(here):
    keys = [tank.write_logs("tank.csv", dither=0), *tank.COLUMNS]
    assert record_of(*keys).drivers == [1]
    assert record_of(*keys, "policy.track=[[level, wanted]]").drivers == []


def test_a_step_test_with_no_set_point_shows_the_dead_time(monkeypatch):
    monkeypatch.chdir(ROOT)
    config = load_config("examples/plants/heaters.yaml")
    refuse_uninformative(record := record_from_files(config.env, config.data, config.policy.track))
    assert (record.absent, record.length) == ([2, 3], 200)
    config = with_memory(config, plant := identify(record, 0))
    assert (config.policy.stack, config.policy.past_actions, config.target.n_step) == (4, True, 4)
    env = limited_env(plant, tank.reward, False, SP1=40, SP2=45)
    assert env.reset(seed=0)[0][2:].tolist() == [40, 45]
    with pytest.raises(InputError, match="the logs have no 'SP2'"):
        limited_env(plant, tank.reward, False, SP1=40)


def test_the_model_terminates_where_the_logs_do(here):
    rows = [
        f"{episode},{level},1,{level % 3},{-50 if level == 4 else -1},{int(level == 4)}"
        for episode in range(4)
        for level in range(episode, 5)
    ]
    Path("trips.csv").write_text("\n".join(["episode,level,wanted,valve,reward,terminated", *rows]))
    record = record_of("data=trips.csv", *tank.COLUMNS)
    levels = (np.array([[2.0], [4.5]]) - record.series.centre) / record.series.scale
    assert [record.terminates(each) for each in levels] == [False, True]
    assert record.ending_reward == -51


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ([], "name their columns"),
        (["data.observations=level", "data.actions.valve=[4, 0]"], "its lower and its upper"),
        ([*tank.COLUMNS[:2], "data.given=wantd"], "Did you mean 'wanted'"),
        ([*tank.COLUMNS[:2], "data.given=[level, wanted]"], "nothing is left to control"),
        ([*tank.COLUMNS, "env.randomize.level=[1, 2]"], "'level' is not in data.given"),
        (["data.observations=valve", "data.actions.valve=[0, 4]"], "in both"),
    ],
)
def test_a_wrong_config_is_named(keys, problem):
    with pytest.raises(InputError, match=problem):
        load_config(None, ["data=tank.csv", *keys])


def test_logs_alone_have_a_default_budget():
    def budget(*keys):
        return load_config(None, ["data=tank.csv", *tank.COLUMNS, *keys]).stop.max_steps

    assert (budget(), budget("stop.max_episodes=5")) == (30_000, None)
