"""The winner of a search: its config files, and whether its gain holds on fresh seeds."""

from collections.abc import Sequence
from pathlib import Path

from ddpg_lightning.config.loading import config_from_dict, config_to_yaml
from ddpg_lightning.storage.atomic import write_atomically
from ddpg_lightning.studies.naming import folder_name
from ddpg_lightning.studies.report.results import Comparison, TaskResult, VariantResult
from ddpg_lightning.studies.report.statistics import probability_of_beating
from ddpg_lightning.studies.report.tables import estimate_text
from ddpg_lightning.studies.tune.scoring import Aim
from ddpg_lightning.studies.variants import Variant


def write_configs(folder: Path, winners: Sequence[Variant]) -> list[Path]:
    """best.yaml is the first task's. With several tasks, each also has a file of its own."""
    by_name = {"best.yaml": winners[0]}
    for winner in winners if len(winners) > 1 else []:
        task = "-".join(filter(None, [winner.task, winner.config_name.replace(", ", ",")]))
        by_name[f"best-{folder_name(task)}.yaml"] = winner
    for name, winner in by_name.items():
        write_atomically(folder / name, config_to_yaml(config_from_dict(winner.config)).encode())
    return [folder / name for name in by_name]


def _compared_on(aim: Aim, first: VariantResult, second: VariantResult) -> Comparison:
    measure = f"ends with a {'higher' if aim.sign > 0 else 'lower'} {aim.metric}"
    ranks = ([aim.rank(run) for run in variant.runs] for variant in (first, second))
    return Comparison(first.name, second.name, measure, probability_of_beating(*ranks))


def verdict(task: TaskResult, winner_name: str, aim: Aim | None = None) -> str:
    """`task` holds the fresh runs of the winner and of the starting config, and no others."""
    if len(task.variants) == 1:
        return f"{task.name}: the winner has the starting config's own values."
    comparisons = [_compared_on(aim, *task.variants)] if aim else task.comparisons
    if not comparisons:
        return f"{task.name}: the winner and the starting config could not be compared."
    comparison = comparisons[0]
    winner_is_first = winner_name in comparison.first.split(", ")
    chance = comparison.probability if winner_is_first else comparison.probability.complement()
    if chance.interval is None:
        conclusion = "That is no proof: use more --fresh-seeds."
    elif chance.interval[0] > 0.5:
        conclusion = "The gain is confirmed."
    elif chance.interval[1] < 0.5:
        conclusion = "The starting config is better."
    else:
        conclusion = "That could be luck; more --fresh-seeds would tell."
    return (
        f"{task.name}: on fresh seeds, the winner {comparison.measure} than the starting config "
        f"with probability {estimate_text(chance, decimals=2)}. {conclusion}"
    )
