"""What an audit did not test, as sentences."""

from collections.abc import Iterator

from ddpg_lightning.audit import maps, margins, violations
from ddpg_lightning.audit.findings import Evidence
from ddpg_lightning.audit.wording import KINDS, level_text
from ddpg_lightning.config.fitted import FITTED_PLANT
from ddpg_lightning.text import count_of

ALWAYS = (
    "The real plant. Every figure is of the simulator, and so is only as true as that is.",
    "Several disturbances at once, and other faults: a sensor that drifts, sticks or drops out, "
    "and an actuator that jams or has a dead band.",
    "An exported file. `export` checks each against this policy as it writes it.",
)


def untested(evidence: Evidence) -> dict[str, list[str]]:
    """Lists what was not tested: for lack of steps, and for other reasons."""
    return {
        "for_lack_of_steps": list(cut_short(evidence)),
        "otherwise": [*not_given(evidence), *not_mapped(evidence), *ALWAYS],
    }


def cut_short(evidence: Evidence) -> Iterator[str]:
    usual, measured = evidence["usual"], evidence["margins"]
    is_varied = not usual["are_all_equal"]
    if is_varied and (count := usual["agent"]["episodes"]) < violations.FEWEST:
        yield f"The bounds and the return rest on only {count_of(count, 'episode')}."
    if count := evidence["budget"]["episodes_cut_off"]:
        yield f"The budget cut off {count_of(count, 'episode')}, which the figures leave out."
    if not measured:
        yield "No margin was measured."
    elif is_varied and measured["episodes"] < margins.MOST / 4:
        yield f"Each level of the margins rests on only {measured['episodes']} episodes."
    for kind, margin in measured["kinds"].items() if measured else ():
        if margin["is_cut_short"]:
            last = [f"beyond {level_text(kind, each['level'])}" for each in margin["levels"][-1:]]
            yield f"{KINDS[kind]}: not tried {last[0] if last else 'at all'}."
    if is_varied and not evidence["search"]["episodes"]:
        yield "There was no search for the worst case."
    if not all(each["traces"] for each in evidence["worst_episodes"]):
        yield "Some of the worst episodes have no trace. Their commands give one."


def not_given(evidence: Evidence) -> Iterator[str]:
    usual, env, measured = evidence["usual"], evidence["env"], evidence["margins"]
    if env["id"] == FITTED_PLANT:
        yield "The model's errors. It was fitted to logs, and may be wrong far from them."
    lacks = "The run states no" if evidence["policy"]["has_config"] else "A policy file holds no"
    if not usual["agent"]["bounds"]:
        yield f"Any limit. {lacks} `require`, so nothing here could break one."
    if not evidence["baseline"]:
        yield f"A comparison. {lacks} `baseline`."
    elif not usual["lead"]:
        yield "The lead, since the two players' rewards may be wrapped differently."
    if usual["are_all_equal"]:
        yield (
            "Any variation. Every seed gave the same return, so the episodes may be one and the "
            "same, and the confidence limits then mean nothing."
        )
    if any(each["repeats"] is False for each in evidence["worst_episodes"]):
        yield "An exact replay. A seed does not repeat its episode here, so traces show others."
    fixed = (
        "outside the ranges searched"
        if env["ranges"]
        else "other than the run's, which randomises none"
    )
    yield f"Parameters {fixed}."
    yield f"Episodes longer than {count_of(usual['longest_episode'], 'step')}."
    if env["has_held_out_conditions"]:
        yield "The conditions of `evaluation.env`. To audit those, give them as `env.*` overrides."
    if "high_gain" not in evidence["disturbances"]:
        yield "Gain error, since the action is not continuous."
    if "noise" not in evidence["disturbances"]:
        yield "Sensor noise, since no measured float varies."
    if measured and not any("agent" in each for each in measured["kinds"].values()):
        yield "The agent's margins. It keeps no bound and does not beat random actions."


def not_mapped(evidence: Evidence) -> Iterator[str]:
    mapped = evidence["maps"]
    yield "Inputs that change together. Each map varies one, which no real state may do."
    if evidence["baseline"] and not mapped["has_baseline"]:
        yield "The baseline's direction. It is random, or has other spaces than the agent."
    elif evidence["baseline"] and not all(each["is_ordered"] for each in mapped["actions"]):
        yield "The direction of a choice among three or more options, which have no order."
    if len(mapped["inputs"]) > maps.MOST_INPUTS or len(mapped["actions"]) > maps.MOST_ACTIONS:
        yield (
            f"Maps are drawn for at most {maps.MOST_ACTIONS} actions, each against "
            f"{maps.MOST_INPUTS} inputs. The JSON has the influence and direction of all."
        )
