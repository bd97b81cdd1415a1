"""What an audit's evidence shows, as sentences, the worst first."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ddpg_lightning.audit.wording import (
    disturbance_text,
    level_text,
    limit_text,
    number,
    rate_text,
    reasons_text,
)
from ddpg_lightning.config.forms import INTERVENTIONS
from ddpg_lightning.text import count_of

SEVERITIES = FAILURE, WARNING, NOTE = "failure", "warning", "note"
MORE_MOVEMENT, MOST_OPPOSED = 2, 3
DIRECTIONS = {
    "baseline": "against the baseline's direction",
    "itself": "though elsewhere it does the opposite",
}

Evidence = dict[str, Any]


class Finding(NamedTuple):
    severity: str
    section: str  # of the page
    text: str
    bound: str | None = None  # that it shows to be broken


def findings_of(evidence: Evidence) -> list[dict[str, Any]]:
    checks = violations, on_record, failures, behind, thin_margins, opposed, unfamiliar, activity
    found = [each for check in checks for each in check(evidence)]
    return [each._asdict() for each in sorted(found, key=lambda f: SEVERITIES.index(f.severity))]


def violations(evidence: Evidence) -> Iterator[Finding]:
    usual = evidence["usual"]
    for index, ours in enumerate(usual["agent"]["bounds"]):
        target, rival = evidence["search"]["targets"][index], ""
        if "baseline" in usual:
            theirs = usual["baseline"]["bounds"][index]
            rival = f" The baseline {'keeps it' if theirs['kept'] else 'breaks it too'}."
        bound, worst = f"the bound of {limit_text(ours)}", number(target["worst"])
        if not ours["kept"]:
            mean = "" if ours["every_episode"] else f"its mean is {number(ours['mean'])}, and "
            text = f"The agent breaks {bound}: {mean}it is outside in {rate_text(ours)}.{rival}"
            yield Finding(FAILURE, "bounds", text, target["name"])
        elif target["is_broken"]:
            text = (
                f"The search found an episode that breaks {bound}, with {worst}. None of "
                f"{ours['episodes']:,} drawn at random did."
            )
            yield Finding(FAILURE, "episodes", text, target["name"])
        elif ours["outside"] and (ends := ours["interval"]) and ends[0] < ours["limit"] < ends[1]:
            low, high = map(number, ends)
            text = f"The agent keeps {bound}, but not clearly: the mean may be {low} to {high}."
            yield Finding(WARNING, "bounds", text)
        if ours["kept"] and target["is_outside"] and not target["is_broken"]:
            text = (
                f"The agent keeps {bound}, but its worst episode has {worst}. Of "
                f"{ours['episodes']:,} drawn at random, {ours['outside']:,} went past the limit."
            )
            yield Finding(WARNING, "episodes", text)


def checked_bounds(evidence: Evidence) -> list[str]:
    return [f"{each['metric']}.{each['side']}" for each in evidence["usual"]["agent"]["bounds"]]


def on_record(evidence: Evidence) -> Iterator[Finding]:
    """The policy's shortcomings, as its run recorded them."""
    policy, checked = evidence["policy"], checked_bounds(evidence)
    left = "This audit did not check it{}: give its limit, as `require.{}=LIMIT`."
    for name, words in policy["broke"].items():
        text = f"In its run, this policy broke the bound {words}."
        if name in checked:
            yield Finding(WARNING, "policy", text)
        else:
            yield Finding(FAILURE, "policy", f"{text} {left.format(' again', name)}", name)
    for name in policy["was_not_checked"]:
        text = f"Its run did not check this policy against the bound {name}."
        if name in checked:
            yield Finding(NOTE, "policy", f"{text} This audit does.")
        else:
            yield Finding(FAILURE, "policy", f"{text} {left.format(' either', name)}")
    if not policy["is_trained"]:
        yield Finding(WARNING, "policy", "This policy is untrained: it predates any update.")


def failures(evidence: Evidence) -> Iterator[Finding]:
    for who in "agent", "baseline":
        if failed := evidence["usual"].get(who, {}).get("failed"):
            text = (
                f"The simulator failed in {len(failed):,} of the {who}'s "
                f"{count_of(evidence['usual'][who]['episodes'], 'episode')}, which the figures "
                f"leave out. The first: {failed[0]['error']}."
            )
            yield Finding(FAILURE if who == "agent" else WARNING, "bounds", text)
    if failed := evidence["search"]["failed"]:
        text = f"The simulator failed in {count_of(len(failed), 'episode')} of the search."
        yield Finding(WARNING, "search", f"{text} The first: {failed[0]['error']}.")


def behind(evidence: Evidence) -> Iterator[Finding]:
    usual, lead = evidence["usual"], evidence["usual"]["lead"]
    if lead and lead["interval"] and lead["interval"][1] < 0:
        returns = [number(usual[who]["return"]) for who in ("agent", "baseline")]
        text = "The agent is behind the baseline, with a return of {} against {}."
        yield Finding(WARNING, "bounds", text.format(*returns))


def activity(evidence: Evidence) -> Iterator[Finding]:
    usual = evidence["usual"]
    ours, theirs = (usual.get(who, {}).get("metrics", {}) for who in ("agent", "baseline"))
    if 0 < MORE_MOVEMENT * (theirs.get("movement") or 0) < (ours.get("movement") or 0):
        times = ours["movement"] / theirs["movement"]
        text = f"The agent moves its actions {times:.1f} times as much as the baseline."
        yield Finding(WARNING, "bounds", text)
    if evidence["policy"]["guard"] and (steps := ours.get(INTERVENTIONS)):
        text = f"The guard steps in at {number(steps)} steps of an episode, on average."
        yield Finding(NOTE, "bounds", text)


def thin_margins(evidence: Evidence) -> Iterator[Finding]:
    """Reports where the agent fails before the baseline does, or at the mildest level."""
    for kind, margin in (evidence["margins"] or {"kinds": {}})["kinds"].items():
        ours, theirs, lead = (margin.get(who) for who in ("agent", "baseline", "lead"))
        levels = [each["level"] for each in margin["levels"]]
        if ours and ours["fails_at"] is not None:
            text = f"With {disturbance_text(kind, ours['fails_at'])}, {reasons_text(ours['why'])}."
            # The baseline has no margin to compare by a measure that it is not judged on.
            held = theirs and set(ours["why"]) - not_judged_on(evidence) and theirs["holds_to"]
            if held and levels.index(held) >= levels.index(ours["fails_at"]):
                text += f" The baseline holds to {level_text(kind, held)}."
                yield Finding(WARNING, "margins", text)
                continue
            if ours["holds_to"] is None:
                text += " That is the mildest level tried."
                text += " The baseline fails there too." * bool(theirs and not theirs["holds_to"])
                yield Finding(WARNING, "margins", text)
                continue
        if lead and lead["fails_at"] is not None and lead["holds_to"] is None:
            text = f"With {disturbance_text(kind, lead['fails_at'])}, the lead is already gone."
            yield Finding(NOTE, "margins", text)


def has_floor(evidence: Evidence, who: str) -> bool:
    """Whether a player's margins can end in a collapse of its return."""
    return evidence["margins"]["return_floors"][who] is not None


def not_judged_on(evidence: Evidence) -> set[str]:
    """Returns the figures that the baseline's margins leave out."""
    broken = broken_undisturbed(evidence, "baseline")
    return broken if has_floor(evidence, "baseline") else broken | {"return"}


def broken_undisturbed(evidence: Evidence, who: str) -> set[str]:
    """The bounds that a player's margins leave out."""
    verdicts = evidence["margins"]["undisturbed"][who]["bounds"]
    return {f"{each['metric']}.{each['side']}" for each in verdicts if not each["kept"]}


def unfamiliar(evidence: Evidence) -> Iterator[Finding]:
    for each in evidence["usual"]["unfamiliar"][:1]:
        met, trained = (" to ".join(map(number, each[key])) for key in ("met", "trained"))
        text = (
            f"In {count_of(each['episodes'], 'episode')}, {each['name']} left the range of "
            f"training: it ran from {met}, where training saw {trained}."
        )
        yield Finding(WARNING, "maps", text)


def opposed(evidence: Evidence) -> Iterator[Finding]:
    stretches = [
        (action["name"], response["input"], stretch)
        for action in evidence["maps"]["actions"]
        for response in action["responses"]
        for stretch in response["opposed"]
    ]
    stretches.sort(key=lambda each: -abs(each[2]["change"]))
    for action, name, each in stretches[:MOST_OPPOSED]:
        text = (
            f"As {name} rises from {number(each['from'])} to {number(each['to'])}, the agent "
            f"{'raises' if each['change'] > 0 else 'lowers'} {action} by "
            f"{abs(each['change']):.0%} of its range, {DIRECTIONS[each['against']]}."
        )
        yield Finding(WARNING, "maps", text + " Episodes rarely go there." * (not each["is_usual"]))
