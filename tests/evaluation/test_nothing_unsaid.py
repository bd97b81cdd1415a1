"""What a run knows against its policy, or against a comparison, reaches the user."""

import math
import traceback
from contextlib import closing

import pytest

from ddpg_lightning import InputError, load_config, load_policy
from ddpg_lightning.config.bounds import Bound, bound_text
from ddpg_lightning.envs.simulator import Simulator
from ddpg_lightning.errors import SimulatorError
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.verdicts import verdict_on
from ddpg_lightning.studies.report.runs import read_run
from ddpg_lightning.studies.tune.scoring import Reference, TuningMetric, score
from tests.evaluation.misleading import Warehouse
from tests.evaluation.test_claims import IDLE, env
from tests.helpers import ROOT

SHARED = "env.single_instance=true", "baseline=tests.evaluation.misleading:never_order"
GUSTY = env("Gusty"), "env.metrics.tilt=max", "require.tilt.max=5", "stop.max_episodes=3"


class NextDoor(Warehouse):
    def __init__(self, delay):
        self.in_transit = [0.0] * delay


class Unplugged(Warehouse):
    def reset(self, *, seed=None, options=None):
        raise OSError("unplugged")


def test_a_missing_metric_is_counted_and_cannot_win(command, train_small):
    settings = env("Harbour"), "env.metrics.fee=last", "baseline=random", "evaluation.episodes=20"
    result = train_small(*settings, *IDLE, "stop.max_episodes=2")
    count = result.summary["missing_metrics"]["fee"]
    assert 0 < count < 20
    assert result.summary["baseline"]["missing_metrics"] == {"fee": count}
    assert f"no value in {count} of the agent's last 20 episodes" in result.summary["cautions"][-1]
    assert f"fee had no value in {count} episodes" in command("report", result.run_dir).out
    run, objective = read_run(result.run_dir), TuningMetric("fee", -1)
    assert objective.rank(run) == -math.inf
    assert score(run, Reference(0, 1, objective, -5)) == -1


def test_evaluate_names_a_bound_that_the_file_broke(command, trained):
    out = command("evaluate", trained(*GUSTY) / "policy.safetensors", GUSTY[0], "--episodes=2").out
    assert "BROKE the bound of at most 5 on tilt in every episode" in out


def test_a_checkpoint_says_that_it_was_not_checked(command, trained, caplog):
    run, caution = trained(*GUSTY), "NOT CHECKED against its run's bounds (tilt.max)"
    load_policy(run)
    assert caution not in caplog.text
    load_policy(run / "last.ckpt")
    assert caution in caplog.text
    assert caution in command("export", run / "last.ckpt", "out.onnx").out
    assert "flow.max" in load_policy(ROOT / "tests/formats/v3/bounds/last.ckpt").cautions()[0]


@pytest.mark.parametrize("delay", [3, 100])
def test_a_baseline_never_inherits_state_on_a_single_instance(train_small, delay):
    settings = f"env.id={__name__}:NextDoor", f"env.kwargs.delay={delay}", *SHARED, *IDLE
    settings += "evaluation.episodes=20", "stop.max_episodes=2"
    with pytest.raises(InputError, match="may inherit each other's state"):
        train_small(*settings)
    assert train_small(*settings, "env.rebuild=true").summary["baseline"]["return"] == 0


@pytest.mark.parametrize(("metric", "interval"), [("terminated", (0, 0.3085)), ("overshoot", None)])
def test_only_a_flag_gets_the_interval_of_a_share(metric, interval):
    zeros = Score(seeds=[*range(10)], metrics=[{metric: 0.0}] * 10, missing=[[]] * 10)
    verdict = verdict_on(Bound(metric, "max", 0.5), zeros)
    assert verdict["interval"] == (interval and pytest.approx(interval, abs=1e-4))
    assert "95% interval" in bound_text(verdict)


def test_advice_for_a_crash_stays_out_of_a_traceback():
    config = load_config(None, [f"env.id={__name__}:Unplugged"])
    with closing(Simulator(config.env)) as simulator, pytest.raises(SimulatorError) as caught:
        simulator.reset(0, "episode 1")
    shown = "".join(traceback.format_exception(caught.value))
    assert 'raise OSError("unplugged")' in shown
    assert "env.workers" not in shown
