"""Gathers an audit's evidence within its budget, as the data of audit.json."""

import contextlib
import dataclasses
import datetime
import hashlib
import importlib.metadata
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_lightning.audit import margins, traces
from ddpg_lightning.audit.conditions import Condition
from ddpg_lightning.audit.findings import checked_bounds, findings_of
from ddpg_lightning.audit.maps import map_responses
from ddpg_lightning.audit.playing import (
    AGENT,
    BASELINE,
    RANDOM,
    AuditBudget,
    PlayedCase,
    description_in,
    tried,
)
from ddpg_lightning.audit.responses import Responder
from ddpg_lightning.audit.search import Found, Space, search, worst_first
from ddpg_lightning.audit.untested import untested
from ddpg_lightning.audit.violations import Usual, figures_of, lead_of, play_usual
from ddpg_lightning.config.bounds import FLAGS, Bound, bound_named_in
from ddpg_lightning.config.forms import INTERVENTIONS
from ddpg_lightning.config.loading import load_config
from ddpg_lightning.config.schema import HeldOutConfig
from ddpg_lightning.envs.metrics import with_reductions
from ddpg_lightning.envs.pool.pool import pool_for
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.players import Player, PolicyPlayer, RandomPlayer
from ddpg_lightning.evaluation.saved import open_saved
from ddpg_lightning.evaluation.trace import set_points
from ddpg_lightning.evaluation.unfamiliar import unfamiliar_components
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.versions import VERSIONS

# Of the whole budget for the first, and of what is then left for the second.
USUAL_SHARE, MARGINS_SHARE = 0.25, 0.9
QUERIES_PER_STEP = 0.05  # of the baseline, for the maps


def audit(
    source: Path,
    overrides: Sequence[str],
    steps: int,
    report: Callable[[str, int], None],
    baseline: str | None = None,
) -> dict[str, Any]:
    """Audits a saved policy, and returns the data of audit.json.

    `report` hears the stage, and the steps spent so far.
    `baseline` takes the place of the run's as the comparison, and not as the guard's fallback.
    """
    agent, name, new_metrics, bounds, fallback = open_saved(source, overrides=overrides)
    name, compared = baseline or name, [f"--baseline={baseline}"] if baseline else []
    folder, env, policy = RunFolder(source), agent.env, agent.policy
    file = folder.policy if folder.path.is_dir() else folder.path
    checksum, bounds = hashlib.sha256(file.read_bytes()), with_reductions(bounds, env.metrics)
    if policy.seen and folder.samples.is_file():
        policy.seen = policy.seen._replace(samples=np.load(folder.samples))
    players: dict[str, Player] = {AGENT: agent, RANDOM: RandomPlayer(env)}
    players |= {BASELINE: baseline_player(name, env)} if name else {}
    spare = None
    if fallback and not policy.is_correction:
        spare = players[BASELINE] if fallback == name else baseline_player(fallback, env)

    def replay(condition: Condition, *flags: str) -> str:
        return condition.command(source, overrides, *compared, *flags)

    with contextlib.closing(pool_for(env)) as pool:
        budget, space = AuditBudget(pool, players, steps, report), Space(env)
        usual = play_usual(budget, USUAL_SHARE, new_metrics)
        ours, lead = usual.scores[AGENT], lead_of(usual.scores)
        for_traces = (len(bounds) + 2) * len(budget.compared) * max(budget.lengths)

        budget.begin("margins", MARGINS_SHARE * (budget.left - for_traces))
        ladders = margins.ladders_for(agent, usual.episodes)
        most = margins.FEWEST if ours.is_deterministic else margins.MOST
        measured = margins.measure_margins(budget, ladders, bounds, replay, most)

        budget.begin("search", 0 if ours.is_deterministic else budget.left - for_traces)
        found = search(budget, space, bounds, usual.episodes)

        budget.begin("maps", 0)
        maps = maps_of(agent, spare, budget, usual)

        budget.begin("traces", budget.left)
        columns = column_chooser(agent, maps, bounds)
        worst = traces.worst_episodes(found, bounds, usual.scores[BASELINE] if lead else None)
        episodes = [traces.traced(budget, space, each, columns, replay) for each in worst]

    held_out = load_config(folder.config).evaluation.env if folder.config.is_file() else None
    evidence = {
        "version": VERSIONS["audit"],
        "made": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "release": importlib.metadata.version("ddpg-lightning"),
        "source": str(source),
        "overrides": list(overrides),
        "policy": {
            "file": file.name,
            "sha256": checksum.hexdigest(),
            "guard": [rule.text for rule in policy.guard.rules] if policy.guard else [],
            "fallback": fallback,
            "has_config": folder.config.is_file(),
            "is_trained": policy.is_trained,
            "broke": {bound_named_in(each): each for each in policy.broken_bounds},
            "was_not_checked": list(policy.unchecked_bounds),
            "cautions": policy.cautions(),
            "set_points": set_points(agent),
        },
        "env": {
            "id": env.id,
            "disturb": env.disturb,
            "ranges": {".".join(key): each for key, each in space.ranges.items()},
            "has_held_out_conditions": held_out not in (None, HeldOutConfig()),
            "max_failures": env.max_failures,
        },
        "baseline": name,
        "budget": {"steps": steps, "spent": budget.spent, "episodes_cut_off": budget.cut_off},
        "usual": {who: figures_of(score, bounds) for who, score in usual.scores.items()}
        | {
            "lead": lead and dataclasses.asdict(lead),
            "longest_episode": max(ours.lengths),
            "are_all_equal": ours.episodes > 1 and len(set(ours.returns)) == 1,
            "unfamiliar": unfamiliar_components(agent, ours),
            "unfamiliar_share": sum(ours.unfamiliar) / ours.steps if policy.familiar else None,
            "command": replay(Condition(), f"--episodes={tried(ours)}"),
        },
        "disturbances": list(ladders),
        "margins": measured,
        "search": search_figures(found, len(usual.episodes), bounds, replay),
        "worst_episodes": episodes,
        "maps": maps,
    }
    findings = findings_of(evidence)
    broken = list(dict.fromkeys(each["bound"] for each in findings if each["bound"]))
    checked = checked_bounds(evidence)
    return evidence | {
        "broken_bounds": broken,
        "unchecked_bounds": [each for each in policy.unchecked_bounds if each not in checked],
        "findings": findings,
        "untested": untested(evidence),
    }


def maps_of(
    agent: PolicyPlayer, spare: Player | None, budget: AuditBudget, usual: Usual
) -> dict[str, Any]:
    rival = budget.players.get(BASELINE)
    responder = Responder.of(agent, rival, spare, description_in(usual.episodes))
    labels = list(agent.policy.observations.labels(agent.env.names))
    names = labels, responder.actions.labels(agent.env.action_names)
    visited = np.array([row for each in usual.episodes for row in each.inputs])
    tick = partial(budget.report, budget.stage, budget.spent)
    maps = map_responses(responder, names, visited, QUERIES_PER_STEP * budget.steps, tick)
    is_correction = agent.policy.is_correction and not responder.corrected
    return maps | {"has_baseline": bool(responder.baseline), "is_correction": is_correction}


def column_chooser(
    agent: PolicyPlayer, maps: dict[str, Any], bounds: Sequence[Bound]
) -> Callable[[PlayedCase], traces.TraceColumns]:
    responses = sorted(
        (r for each in maps["actions"] for r in each["responses"]), key=lambda r: -r["influence"]
    )
    metrics = [*(bound.metric for bound in bounds), INTERVENTIONS]
    inputs = [each["input"] for each in responses]
    return partial(traces.shown_columns, inputs=inputs, wanted=set_points(agent), metrics=metrics)


def one_episode_breaks(bound: Bound, found: Sequence[Found]) -> bool:
    """Whether no other episodes could make up for one outside it."""
    values = (each.value(bound) for each in found if each.score.returns)
    has_room = any(value is not None and bound.slack(value) > 0 for value in values)
    is_never = bound.limit == 0 and not has_room
    is_always = (bound.side, bound.limit) == ("min", 1) and bound.metric in FLAGS
    return bound.every_episode or is_never or is_always


def search_figures(
    found: Sequence[Found], usual: int, bounds: Sequence[Bound], replay: Callable[..., str]
) -> dict[str, Any]:
    """The worst figures among the usual episodes, and among all."""
    targets = []
    for bound in [*bounds, None]:
        before, after = (
            worst_first(each, bound)[0].value(bound) for each in (found[:usual], found)
        )
        is_outside = bound and after is not None and bound.slack(after) < 0
        targets.append(
            {
                "name": bound.name if bound else "return",
                "worst_before": before,
                "worst": after,
                "is_outside": bool(is_outside),
                "is_broken": bool(bound and is_outside and one_episode_breaks(bound, found)),
            }
        )
    failed = [
        {"error": error, "command": replay(case.condition, f"--seed={seed}", "--episodes=1")}
        for case, score in found[usual:]
        for seed, error in score.failures.items()
    ]
    episodes = sum(tried(each.score) for each in found[usual:])
    return {"episodes": episodes, "targets": targets, "failed": failed}
