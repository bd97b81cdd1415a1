"""How much delay, gain error and noise each player takes before it fails, or the lead is gone."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ddpg_lightning.audit.conditions import Condition
from ddpg_lightning.audit.playing import (
    AGENT,
    RANDOM,
    AuditBudget,
    PlayedCase,
    description_in,
    tried,
)
from ddpg_lightning.audit.violations import figures_of, lead_of
from ddpg_lightning.config.bounds import Bound
from ddpg_lightning.envs.disturbing import Disturbance, holds_floats, sensor_names
from ddpg_lightning.envs.goals import DESIRED
from ddpg_lightning.envs.spaces.observations import leaves
from ddpg_lightning.evaluation.players import PolicyPlayer
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.trace import set_points

DELAYS = (1, 2, 3, 4, 6, 8, 12)
HIGH_GAINS, LOW_GAINS = (1.25, 1.5, 2, 3, 5), (0.8, 0.65, 0.5, 0.3)
NOISES = (0.01, 0.03, 0.1, 0.3, 1)  # in standard deviations of each sensor's true value
FEWEST, MOST = 5, 40  # episodes at each level
PLANNED = 5 / 6  # of the stage's steps. The rest is for episodes that are longer than usual
COLLAPSE = 0.25  # of a player's undisturbed advantage over random actions
LEAD = "lead"

Ladder = dict[float, Disturbance]  # by level, the mildest first
Replay = Callable[..., str]


def ladders_for(agent: PolicyPlayer, traced: Sequence[PlayedCase]) -> dict[str, Ladder]:
    """The disturbances that this simulator's spaces allow."""
    ladders: dict[str, Ladder] = {}
    described = description_in(traced)
    if not described.mask:  # a late action may be a masked one
        ladders["delay"] = {each: Disturbance(delay=each) for each in DELAYS}
    spaces = described.observations.space, described.actions.space
    observations, actions = described.plant_spaces or spaces
    if any(holds_floats(leaf) for _, leaf in leaves(actions, ())):
        for name, gains in ("high_gain", HIGH_GAINS), ("low_gain", LOW_GAINS):
            ladders[name] = {gain: Disturbance(gain=gain) for gain in gains}
    rows = [dict(reversed(row)) for each in traced for row in each.rows]
    wanted = set_points(agent).values()
    spreads = {
        name: 0 if name in wanted or DESIRED in path else np.std([row[name] for row in rows])
        for path, names in sensor_names(observations, agent.env.names).items()
        for name in names
        if name in rows[0]
    }
    if any(spreads.values()):
        ladders["noise"] = {
            level: Disturbance(noise={k: float(f"{level * v:.3g}") for k, v in spreads.items()})
            for level in NOISES
        }
    return ladders


@dataclasses.dataclass
class Judge:
    """Says why a player fails at a level. A bound that it breaks undisturbed does not count."""

    bounds: Sequence[Bound]
    undisturbed: Mapping[str, Any]
    random_return: float | None

    @property
    def floor(self) -> float | None:
        """Returns the return below which the player has collapsed, if it beats random actions."""
        usual, chance = self.undisturbed["return"], self.random_return
        if usual is None or chance is None or usual <= chance:
            return None
        return float(usual - COLLAPSE * (usual - chance))

    @property
    def kept(self) -> list[int]:
        return [index for index, each in enumerate(self.undisturbed["bounds"]) if each["kept"]]

    def reasons(self, figures: Mapping[str, Any]) -> list[str]:
        verdicts = figures["bounds"]
        found = [self.bounds[i].name for i in self.kept if verdicts and not verdicts[i]["kept"]]
        found += ["simulator"] * (len(figures["failed"]) > len(self.undisturbed["failed"]))
        if None not in (self.floor, figures["return"]) and figures["return"] < self.floor:
            found.append("return")
        return found


def measure_margins(
    budget: AuditBudget,
    ladders: Mapping[str, Ladder],
    bounds: Sequence[Bound],
    replay: Replay,
    most_episodes: int = MOST,
) -> dict[str, Any] | None:
    """Raises each kind of disturbance alone, on the same seeds, until every player fails."""
    players = budget.compared
    cost = len(players) * (1 + sum(map(len, ladders.values()))) + 1
    count = min(most_episodes, max(FEWEST, int(PLANNED * budget.affords()) // cost))
    if budget.affords() < count * (2 * len(players) + 1):
        return None

    def measure(disturbance: Disturbance) -> dict[str, Any] | None:
        condition, scores = Condition(disturbance=disturbance), dict[str, Score]()
        for who in players:
            scores[who] = budget.score(who, range(count), condition)
            if tried(scores[who]) < count:
                return None
        lead = lead_of(scores)
        return {who: figures_of(score, bounds) for who, score in scores.items()} | {
            LEAD: lead and lead.difference,
            "command": replay(condition, f"--episodes={count}"),
        }

    if not (undisturbed := measure(Disturbance())):
        return None
    chance = budget.score(RANDOM, range(count), Condition(disturbance=Disturbance()))
    random_return = chance.mean if chance.returns else None
    judges = {who: Judge(bounds, undisturbed[who], random_return) for who in players}
    # What can fail: a player with a bound that it keeps or a return to lose, and a lead.
    watched = [who for who, judge in judges.items() if judge.kept or judge.floor is not None]
    watched += [LEAD] * ((undisturbed[LEAD] or 0) > 0)
    margins: dict[str, dict[str, Any]] = {
        kind: {"levels": [], "is_cut_short": False}
        | {who: {"holds_to": None, "fails_at": None, "why": []} for who in watched}
        for kind in ladders
    }
    # One level of each kind in turn, so that a small budget tries them all.
    for rungs in itertools.zip_longest(*(each.items() for each in ladders.values())):
        for margin, rung in zip(margins.values(), rungs, strict=True):
            holding = [who for who in watched if margin[who]["fails_at"] is None]
            if rung and (holding or not watched) and not margin["is_cut_short"]:
                figures = budget.affords() >= count * len(players) and measure(rung[1])
                margin["is_cut_short"] = not figures
                if figures:
                    add_level(margin, {"level": rung[0]} | figures, holding, judges)
    return {
        "episodes": count,
        "undisturbed": undisturbed,
        "random_return": random_return,
        "return_floors": {who: judge.floor for who, judge in judges.items()},
        "kinds": margins,
    }


def add_level(
    margin: dict[str, Any], level: dict[str, Any], holding: list[str], judges: dict[str, Judge]
) -> None:
    margin["levels"].append(level)
    for who, judge in judges.items():
        level[who]["fails_by"] = judge.reasons(level[who])
    is_ahead = (level[LEAD] or 0) > 0 or (
        level[LEAD] is None and level[AGENT]["return"] is not None
    )
    for who in holding:
        reasons = [LEAD] * (not is_ahead) if who == LEAD else level[who]["fails_by"]
        margin[who] |= {"fails_at" if reasons else "holds_to": level["level"], "why": reasons}
