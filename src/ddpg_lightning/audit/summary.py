"""The few plain sentences with which an audit opens."""

from ddpg_lightning.audit.findings import (
    FAILURE,
    Evidence,
    broken_undisturbed,
    checked_bounds,
    has_floor,
)
from ddpg_lightning.audit.wording import disturbance_text, number, why_no_floor
from ddpg_lightning.text import by_percent, count_of

NO_REQUIRE = "A policy file holds no `require`, so audit its run folder, or give the bounds."
NOTHING = {"delay": "no delay", "gain": "no gain error", "noise": "no sensor noise"}


def headline(evidence: Evidence) -> str:
    bounds = checked_bounds(evidence)
    broken = [name for name in evidence["broken_bounds"] if name in bounds]
    stated = f"its {count_of(len(bounds), 'bound')}" if len(bounds) != 1 else "its bound"
    if broken:
        share = f"{len(broken)} of " if len(bounds) > 1 else ""
        return f"The agent breaks {share}{stated}."
    if evidence["broken_bounds"]:
        return "The agent broke a bound in its run, and this audit did not check it again."
    if evidence["unchecked_bounds"]:
        return "The agent's run has a bound that neither it nor this audit checked."
    if any(each["severity"] == FAILURE for each in evidence["findings"]):
        return "The simulator failed under the agent."
    if not bounds:
        return (
            "The run states no bound, so none was checked."
            if evidence["policy"]["has_config"]
            else "No bound was checked."
        )
    played = count_of(evidence["usual"]["agent"]["episodes"], "episode")
    return f"The agent keeps {stated} over {played}."


def summary(evidence: Evidence) -> list[str]:
    usual, steps = evidence["usual"], evidence["budget"]["steps"]
    said = [] if evidence["policy"]["has_config"] or usual["agent"]["bounds"] else [NO_REQUIRE]
    said += [rate_left_open(evidence), mean_return(usual)]
    said += [withstood(evidence, who) for who in ("agent", "baseline") if who in usual]
    if evidence["untested"]["for_lack_of_steps"]:
        said.append(f"The budget of {steps:,} steps cut this audit short.")
    return list(filter(None, said))


def rate_left_open(evidence: Evidence) -> str:
    verdicts = evidence["usual"]["agent"]["bounds"]
    is_outside = any(each["is_outside"] for each in evidence["search"]["targets"])
    is_outside |= any(each["outside"] for each in verdicts)
    if evidence["broken_bounds"] or evidence["unchecked_bounds"] or is_outside or not verdicts:
        return ""
    if evidence["usual"]["are_all_equal"]:
        return "Every seed gave the same return, so these may be one episode."
    rate = verdicts[0]["outside_interval"][1]
    return f"No episode broke a bound, so the true rate is under {rate:.1%}, with 95% confidence."


def mean_return(usual: Evidence) -> str:
    text = f"Its mean return is {number(usual['agent']['return'])}"
    if lead := usual["lead"]:
        low, high = lead["interval"] or (-1, 1)
        relation = "ahead of" if low > 0 else "behind" if high < 0 else "not clearly apart from"
        text += f", which is {relation} the baseline's {number(usual['baseline']['return'])}"
        if low > 0 or high < 0:
            text += by_percent(lead["difference"], usual["baseline"]["return"])
    return f"{text}."


def withstood(evidence: Evidence, who: str) -> str:
    kinds = evidence["margins"]["kinds"] if evidence["margins"] else {}
    held = {k: each[who]["holds_to"] for k, each in kinds.items() if who in each and each["levels"]}
    parts = [
        disturbance_text(kind, held[kind]) if held[kind] else NOTHING[kind]
        for kind in ("delay", "noise")
        if kind in held
    ]
    if {"low_gain", "high_gain"} <= held.keys():
        low, high = (held[kind] or 1 for kind in ("low_gain", "high_gain"))
        parts.insert(1, f"gains of ×{low:g} to ×{high:g}" if low < high else NOTHING["gain"])
    if not parts:
        return ""
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    if left_out := ", ".join(sorted(broken_undisturbed(evidence, who))):
        listed += f", leaving aside {left_out}, which it breaks undisturbed"
    if has_floor(evidence, who):
        return f"Of the levels tried, the {who} withstood {listed}."
    why = why_no_floor(evidence["margins"])
    return f"The {who} was judged on its bounds alone, {why}. By those, it withstood {listed}."
