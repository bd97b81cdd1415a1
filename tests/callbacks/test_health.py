import pytest

from tests.helpers import FEW_UPDATES, IDLE

LONG = ["stop.max_episodes=50", "env.kwargs.length=100", "updates.per_step=0.25", FEW_UPDATES]


@pytest.mark.parametrize(
    ("settings", "symptom", "setting_to_try"),
    [
        (["env.id=tests.toys:Unrewarding"], "the reward never varies", "noise.sigma="),
        (["scaling.reward_max=-1000"], "the reward never varies", "scaling.reward_min and"),
        (
            ["env.id=tests.toys:MoreIsBetter", "actor.saturation_penalty=0", "noise.entropy=null"],
            "the actions stay saturated",
            "actor.saturation_penalty=0.001",
        ),
        (
            ["target.name=tests.agent.own_parts:Constant", "target.args.value=1e4"],
            "Q is diverging",
            "critics.learning_rate=",
        ),
    ],
)
def test_a_symptom_is_named_once(train_small, caplog, settings, symptom, setting_to_try):
    train_small(*LONG, *settings, "critics.learning_rate=0.03", "actor.learning_rate=0.01")
    (warning,) = [message for message in caplog.messages if symptom in message]
    assert setting_to_try in warning


@pytest.mark.parametrize("task", [LONG, ["env.id=CartPole-v1", "stop.max_steps=5000", FEW_UPDATES]])
def test_a_healthy_run_gets_no_warning(train_small, caplog, task):
    result = train_small("stop.max_episodes=null", *task, "stop.threshold=null")
    assert result.summary["steps"] >= 5000
    assert "Warning" not in caplog.text


@pytest.mark.parametrize(
    ("task", "is_outlier"), [("OutlierReward", True), ("NarrowPeak", False), ("SeldomPaid", False)]
)
def test_only_a_reward_that_stands_alone_is_an_outlier(train_small, caplog, task, is_outlier):
    train_small(f"env.id=tests.untidy:{task}", "stop.max_episodes=90", *IDLE)
    assert ("scaling.reward_max=" in caplog.text) == is_outlier
