"""`train`: start or resume a run, and say how it ended."""

import argparse
import math
import shutil
import sys
from pathlib import Path
from typing import Any

from ddpg_lightning.config.bounds import bound_text
from ddpg_lightning.config.loading import load_config
from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.run_folder import RunFolder
from ddpg_lightning.text import by_percent, count_of, readable, shell_command
from ddpg_lightning.training.startup import import_training

HELP = "Train an agent until its task is solved or a budget runs out."
EXAMPLE = "ddpg-lightning train env.id=Pendulum-v1 stop.threshold=-200 seed=1"
BUDGETS = {"max_episodes": "episode", "max_steps": "step", "max_minutes": "time"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML file of config keys")
    parser.add_argument("--resume", type=Path, metavar="RUN_DIR", help="continue a stopped run")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="config keys; docs/config.md lists them"
    )


def run(args: argparse.Namespace) -> int:
    if args.resume and args.config:
        raise InputError("--resume uses the run's own config, so it takes no --config")
    # Checked before the slow import of torch, so that a typo is answered at once.
    file = RunFolder.existing(args.resume).config if args.resume else args.config
    config = load_config(file, args.overrides)
    import_training()
    from ddpg_lightning.training.api import resume, train

    result = resume(args.resume, args.overrides) if args.resume else train(config)
    if "real" in result.summary:
        print(real_outcome(result.summary))
        return 0
    print(outcome(result.summary), *evidence(result.summary), sep="\n")
    print(next_commands(result.summary, shell_command(result.run_dir)))
    return 0


def next_commands(summary: dict[str, Any], folder: str) -> str:
    lines = [
        f"  Evaluate it:     {own_command('evaluate')} {folder}",
        f"  See its curves:  {program('tensorboard')} --logdir {folder}",
    ]
    used = {
        "max_episodes": summary["episodes"],
        "max_steps": summary["steps"],
        "max_minutes": math.ceil(summary["seconds"] / 60),
    }
    if (reason := summary["stop_reason"]) in used:
        more = f"stop.{reason}={2 * used[reason]}"
        if not (diagnosis := summary.get("diagnosis")) or diagnosis["more_steps_help"]:
            label = "Train longer:" if diagnosis else "Continue it: "
            lines.append(f"  {label}    {own_command('train')} --resume {folder} {more}")
    return "\n".join(lines)


def outcome(summary: dict[str, Any]) -> str:
    threshold, best = summary["threshold"], summary["best_return"]
    spent = (
        f"{count_of(summary['episodes'], 'episode')}, {count_of(summary['steps'], 'step')} and "
        f"{summary['seconds']:,.1f} s"
    )
    baseline = summary.get("baseline")
    rivals = [f"a threshold of {threshold:g}"] if isinstance(threshold, float | int) else []
    rivals += [f"the baseline's {readable(baseline['return_at_best'])}"] if baseline else []
    against = f", against {' and '.join(rivals)}" if rivals else ""
    if baseline and best is not None and len(rivals) == 1 and not summary.get("reward_wrappers"):
        lead = best - baseline["return_at_best"]
        percent = by_percent(lead, baseline["return_at_best"]).lstrip(",")
        against += f" ({'ahead' if lead > 0 else 'behind'}{percent})" if lead else ""
    if summary.get("cut_short"):
        against += ", on an episode that did not end and was cut short"
    if failed := summary.get("failed_episodes", {}).get("evaluation"):
        against += f", leaving out {count_of(failed, 'episode')} in which the simulator failed"
    if failed := summary.get("failed_episodes", {}).get("training"):
        spent += f", and {count_of(failed, 'failed episode')} besides"
    if (bounds := summary.get("require")) and best is not None:
        against += (
            f", and {'within' if all(each['kept'] for each in bounds) else 'OUTSIDE'} its bounds"
        )
    played = summary["eval_steps"]
    share = f" Evaluation took {played / (played + summary['steps'] or 1):.0%} of all steps."
    if summary["solved"]:
        episodes = f"{summary.get('best_episodes', 100)} new episodes"
        if summary.get("deterministic"):
            episodes = "the one episode that every seed gives"
        done = "Clearly ahead of the baseline" if threshold == "baseline" else "Solved"
        score = f"a mean return of {readable(best)} over {episodes}"
        return f"{done} after {spent}: {score}{against}.{share}"
    verdicts = {None: "Finished, with no threshold to solve", "baseline": "Not clearly ahead"}
    verdict = verdicts.get(threshold, "Not solved")
    score = (
        "No evaluation was completed"
        if best is None
        else f"The best evaluation was {readable(best)}"
    )
    reason = summary["stop_reason"]
    end = (
        f"the {BUDGETS[reason]} budget (stop.{reason}) ran out" if reason in BUDGETS else "stopped"
    )
    return f"{verdict}: {end} after {spent}.\n{score}{against}.{share}"


def real_outcome(summary: dict[str, Any]) -> str:
    real = summary["real"]
    spent = f"{count_of(summary['steps'], 'real step')}"
    if not real["policy"]:
        return f"No new policy proved better in {spent}. The saved policy is the starting one."
    episodes = count_of(summary["best_episodes"], "episode")
    return (
        f"After {spent}, policy {real['policy']} is saved. On the equipment its mean return was "
        f"{readable(summary['best_return'])} over {episodes}, against the starting one's "
        f"{readable(real['starting_return'])} over {real['starting_episodes']:,}."
    )


def evidence(summary: dict[str, Any]) -> list[str]:
    """What the test of solving rules out, the bounds that were kept, and any diagnosis."""
    from ddpg_lightning.evaluation.solve_test import excluded_text
    from ddpg_lightning.plant.scoring import model_lines

    lines = [excluded_text([summary])] if summary["solved"] else []
    if model := summary.get("model"):
        lines += ["That score is on the fitted model, with penalties for its uncertainty."]
        lines += model_lines(model)
    kept = [each for each in summary.get("require", []) if each["kept"]]
    lines += [f"It keeps the bound {bound_text(each)}." for each in kept]
    return lines + [f"Diagnosis: {each['text']}" for each in [summary.get("diagnosis")] if each]


def program(name: str) -> str:
    """How to type a program of this Python environment, which may not be activated."""
    python = Path(sys.executable)
    path = python.with_name(name + ".exe" * (python.suffix == ".exe"))
    found = shutil.which(name)
    if not path.exists() or (found and Path(found).parent == path.parent):
        return name
    return shell_command(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def own_command(command: str) -> str:
    script = Path(sys.argv[0])
    if script.name == "train.py":
        return f"{program('python')} {shell_command(script.with_name(f'{command}.py'))}"
    return f"{program('ddpg-lightning')} {command}"
