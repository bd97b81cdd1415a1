"""Simulators in processes of their own: the same numbers, their failures, and their end."""

import json
import re
import shlex
import signal
import sys
import threading
import time
from pathlib import Path

import gymnasium
import psutil
import pytest
import pytorch_lightning as pl
from stable_baselines3.common.vec_env import DummyVecEnv

from ddpg_lightning import InputError, resume, train
from ddpg_lightning.envs import silence
from examples.fmu.build import build
from tests.helpers import FEW_UPDATES, IDLE, ROOT, assert_carried_on, rows, small, wait_until
from tests.untidy import Crashing, Echo

CRASHING = "env.id=tests.untidy:Crashing"


def summary_of(run):
    return json.loads(Path(run, "summary.json").read_text())


def failing_step(seed, share=0.15):
    env = Crashing("wait", share)
    env.bonus = lambda: 0.0
    env.reset(seed=seed)
    return env.fails_at


def test_a_run_repeats_resumes_and_learns(train_small):
    settings = "env.workers=2", "noise.name=examples.held_noise:HeldNoise", "baseline=random"
    whole = train_small(*settings, "stop.max_episodes=30", "run_dir=whole")
    train_small(*settings, "stop.max_episodes=11", "run_dir=parts")
    assert [row["steps"] for row in rows("parts/episodes.csv")] == list(range(20, 241, 20))
    resume("parts", ["stop.max_episodes=30"], progress=False)
    assert_carried_on("whole", "parts")
    assert whole.summary["best_return"] > -3
    assert whole.summary["updates"] == 27 * 80
    assert not psutil.Process().children()


def test_a_factory_from_a_notebook_runs_without_torch(here):
    gymnasium.register("Notebook-v0", lambda: gymnasium.make("Pendulum-v1", max_episode_steps=9))

    def factory():
        def checked(observation):
            assert not {"torch", "numba"} & sys.modules.keys()
            return observation

        env = gymnasium.make("Notebook-v0", disable_env_checker=True)
        return gymnasium.wrappers.TransformObservation(env, checked, None)

    try:
        settings = small("env.workers=1", "gamma=auto", "stop.max_steps=2000", FEW_UPDATES)[1:]
        result = train(env=factory, overrides=settings, progress=False)
        resume(result.run_dir, ["stop.max_episodes=12"], env=factory, progress=False)
    finally:
        del gymnasium.registry["Notebook-v0"]
    assert [row["length"] for row in rows(result.run_dir / "episodes.csv")] == [9] * 12


def test_a_factory_that_cannot_travel_is_refused(here):
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot go to another process"):
        train(env=lambda: lock and Echo(), overrides={"env.workers": 1})


@pytest.mark.parametrize("simulator", ["Echo", "OwnWeather"])
def test_evaluate_gives_the_numbers_of_one_instance(command, trained, simulator):
    arguments = trained(), f"--env=tests.untidy:{simulator}", "--json", "--episodes=9"
    one, two = (command("evaluate", *arguments, f"env.workers={n}").out for n in (0, 2))
    assert json.loads(one) == json.loads(two)
    assert len(set(json.loads(two)["returns"])) == 9


def test_seeds_that_do_not_repeat_are_evaluated_on_one_worker(train_small):
    settings = "env.id=tests.untidy:Widening", "stop.threshold=-0.5", "evaluation.every_steps=20"
    summary = train_small(*settings, "env.workers=2", "stop.max_episodes=2").summary
    assert (summary["seeds_repeat"], summary["solved"]) == (False, False)


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("segfault", "process died (signal 11"),
        ("kill", "process died (signal 9"),
        ("hang", "not respond in 1 s"),
    ],
)
def test_a_run_passes_over_failures(train_small, caplog, how, cause):
    settings = CRASHING, "env.max_failures=20", "stop.max_episodes=8", "seed=1", *IDLE
    limit = ["env.timeout_seconds=1"] * (how == "hang")
    run = train_small(*settings, f"env.kwargs.how={how}", "env.workers=2", *limit).run_dir
    reports = [line for line in caplog.messages if line.startswith("Failure")]
    counts = summary_of(run)["failed_episodes"]
    assert len(reports) == sum(counts.values()) == len(list(run.glob("failures/*")))
    assert min(counts.values()) >= 1
    for report in reports:
        step = failing_step(int(re.search(r"seed (\d+)", report)[1]))
        assert cause in report
        assert (f"at step {step} of" if step else "at the reset of") in report
    steps = [row["steps"] for row in rows(run / "episodes.csv")]
    assert steps == list(range(20, 20 * summary_of(run)["episodes"] + 1, 20))


def test_by_default_a_failure_stops_the_run_and_can_be_replayed(command, small_config):
    settings = CRASHING, "env.kwargs.how=raise", "env.workers=2", "seed=1", "run_dir=run", *IDLE
    code, _, err = command("train", small_config, *settings)
    assert (code, 'untidy.py", line' in err, "env.max_failures is 0" in err) == (1, True, True)
    place = re.search(r"at .* of training episode \d+ \(seed \d+\)", err)[0]
    replay = shlex.split(re.search("Replay it with: ddpg-lightning (.*)", err)[1])
    code, _, again = command(*replay)
    assert (code, place in again) == (1, True)
    assert "none failed" in command(*replay, "env.kwargs.share=0").out

    # The other worker's episode is kept, and the run goes on in our own process too.
    assert command("train", "--resume=run", "env.workers=0", "env.max_failures=9").code == 0
    assert [row["episode"] for row in rows("run/episodes.csv")] == list(range(1, 11))
    assert summary_of("run")["steps"] == 200


@pytest.mark.parametrize("settings", [["env.kwargs.how=raise"], ["env.workers=2"]])
def test_evaluate_reports_failures_beside_the_scores(command, trained, settings):
    arguments = trained(), "--env=tests.untidy:Crashing", "--episodes=12", *settings
    arguments += ("env.kwargs.share=0.4",)
    failing = [seed for seed in range(12) if failing_step(seed, 0.4) is not None]
    code, out, err = command("evaluate", *arguments, "--json")
    scores = json.loads(out)
    assert (code, [each["seed"] for each in scores["failed"]]) == (1, failing)
    assert sorted(scores["seeds"] + failing) == list(range(12))
    assert f"--seed={failing[-1]} --episodes=1" in err
    if "env.workers=2" not in settings:
        code, out, _ = command("evaluate", *arguments, "env.max_failures=24", "--baseline=random")
        assert (code, f"{len(failing)} of the agent's 12 episodes" in out) == (0, True)
        assert f"of {12 - len(failing)} episodes." in out


def test_a_failure_while_checking_that_seeds_repeat_is_reported(command, trained):
    code, out, _ = command("evaluate", trained(), "--env=tests.untidy:WearsOut", "--episodes=3")
    assert (code, "when it was played again" in out) == (1, True)


def test_a_policy_that_breaks_the_simulator_is_trained_on(command, small_config):
    settings = "env.id=tests.untidy:HatesStillness", "evaluation.every_steps=60", "run_dir=run"
    assert command("train", small_config, *settings).code == 1
    assert command("train", "--resume=run", "env.max_failures=5", "env.workers=1").code == 0
    summary = summary_of("run")
    assert (summary["episodes"], summary["failed_episodes"]["evaluation"]) == (10, 5)
    # Both instances of each of the four workers that failed, at the least.
    assert len(Path("closed").read_text()) >= 2 * 4


def test_survivors_do_not_solve_a_task(train_small):
    settings = CRASHING, "env.kwargs={how: raise, share: 0.3}", "env.max_failures=999", *IDLE
    assert not train_small(*settings, "stop.threshold=-99").summary["solved"]


def test_a_replacement_that_cannot_be_built_is_one_more_failure(train_small, caplog):
    settings = "env.id=tests.untidy:BusyLicence", "env.workers=1", "env.max_failures=99"
    assert (
        train_small(*settings, "stop.max_episodes=2", "evaluation.episodes=1").summary["steps"]
        == 40
    )
    assert re.search(r"Failure \d: building .*the licence is busy", caplog.text)


def test_a_worker_that_dies_while_it_waits_for_updates(here):
    class Killing(pl.Callback):
        def on_train_batch_end(self, trainer, agent, *_):
            if agent.updates == 32:
                agent.dataset.collector.pool.workers[0].process.kill()

    settings = ["env={workers: 1, max_failures: 1, kwargs: {length: 150}}", "updates.max_wait=100"]
    result = train(small(*settings, "stop.max_episodes=1"), progress=False, callbacks=[Killing()])
    assert (result.summary["failed_episodes"]["training"], result.summary["steps"]) == (1, 250)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", ["budget", "kill", "signals"])
def test_nothing_outlives_its_run(command, start, small_config, ending):
    settings = small_config, "env.id=tests.untidy:WithServer", "env.workers=2", "backend=torch"
    if ending == "budget":
        assert command("train", *settings, "stop.max_episodes=2").code == 0
    else:
        Path("hang").touch()
        process = start("train.py", *settings)
        wait_until(Path("hanging").exists, process)
        for number in [signal.SIGKILL] if ending == "kill" else [signal.SIGINT, signal.SIGTERM]:
            process.send_signal(number)
        process.wait()
    pids, give_up = list(map(int, Path("pids").read_text().split())), time.monotonic() + 120
    while any(map(is_running, pids)) and time.monotonic() < give_up:
        time.sleep(0.05)
    assert len(pids) >= 4
    assert not any(map(is_running, pids))


def test_a_segfault_in_our_own_process_says_where(start, trained):
    process = start("evaluate.py", trained(), "--env=tests.untidy:Crashing")
    err = process.communicate()[1]
    seed = next(seed for seed in range(99) if failing_step(seed) is not None)
    assert process.returncode == -signal.SIGSEGV
    assert re.search(f"(?s)untidy.py.* in bonus.*episode with seed {seed} .env.workers=1", err)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_long_silence_says_where(command, trained, monkeypatch, caplog, workers):
    run, seed = trained(), next(seed for seed in range(99) if failing_step(seed))
    monkeypatch.setattr(silence, "SECONDS", 0.2)
    monkeypatch.setattr(silence.Watchdog, "latest", None)
    settings = "--env=tests.untidy:Crashing", "env.kwargs.how=wait", f"env.workers={workers}"
    assert command("evaluate", run, *settings, f"--seed={seed}", "--episodes=1").code == 0
    assert f"responded for 0.2 s, at step {failing_step(seed)} of the" in caplog.text


def vectors():
    return gymnasium.make_vec("Pendulum-v1", 2)


def sb3_vectors():
    return DummyVecEnv([Echo])


@pytest.mark.parametrize("factory", [vectors, sb3_vectors])
def test_a_vector_environment_is_told_of_workers(here, factory):
    for env in factory, factory():
        with pytest.raises(InputError, match=r"vector environment.*env\.workers=N"):
            train(env=env)


def test_a_time_limit_on_steps_needs_a_worker(command, small_config):
    code, _, err = command("train", small_config, "env.timeout_seconds=5")
    assert (code, "needs env.workers=1" in err) == (2, True)


def test_the_fmu_example_beats_its_baseline(here):
    build()
    result = train(ROOT / "examples/fmu/tanks.yaml", ["network.hidden=[32, 32]"], progress=False)
    assert result.summary["best_return"] > result.summary["baseline"]["return_at_best"]
