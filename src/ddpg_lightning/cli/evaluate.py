"""`evaluate`: replay a saved target actor, alone or beside a baseline."""

import argparse
import contextlib
import dataclasses
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ddpg_lightning.cli.output_files import check_output
from ddpg_lightning.errors import InputError, SimulatorError
from ddpg_lightning.text import count_of, shell_command

if TYPE_CHECKING:
    from ddpg_lightning.evaluation.players import Player
    from ddpg_lightning.evaluation.score import Score

HELP = "Play a saved policy without noise, and report its returns."
EXAMPLE = "ddpg-lightning evaluate runs/my-run --baseline random --trace episode.png"
MOST_EPISODES = 1_000_000
MOST_FILMED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="RUN_DIR_OR_FILE", help="a run folder, policy or checkpoint")
    add("overrides", nargs="*", metavar="key=value", help="such as env.kwargs.outside=-10")
    add("--episodes", type=int, metavar="N", help="how many to play (100; with --render, 3)")
    add("--seed", type=int, default=0, metavar="S", help="episode i is reset with seed S + i (0)")
    add("--env", metavar="ID", help="the environment, if not the one trained on")
    add("--baseline", metavar="X", help="compare with module:callable, another run, or random")
    add("--replay", type=Path, metavar="FILE", help="play again one of a run's failures/")
    add("--json", action="store_true", help="print one JSON object and no more")
    add("--render", action="store_true", help="watch it in a window")
    add("--video", type=Path, metavar="FILE", help="film the first three episodes: .mp4 or .gif")
    add(
        "--trace",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="the first episode, step by step: .csv or .png; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    seeds = checked_seeds(args)
    from ddpg_lightning.cli.scores import scores_of, scores_text
    from ddpg_lightning.evaluation.baselines import baseline_player
    from ddpg_lightning.evaluation.saved import open_saved

    if args.replay:
        from ddpg_lightning.evaluation.replaying import replay_failure

        print(replay_failure(args.source, args.replay, args.overrides))
        return 0
    prepare_outputs(args)
    with contextlib.redirect_stdout(sys.stderr):  # whatever the environment prints
        agent, named, new_metrics = open_saved(args.source, args.env, args.overrides)
        name = named if args.baseline is None else args.baseline
        baseline = None if name is None else baseline_player(name, agent.env)
        # Files first, so that an environment with no renderer is refused at once.
        written = write_outputs(args, agent, baseline, seeds)
        ours, theirs = play_both(args, agent, baseline, seeds, new_metrics)
    scores = scores_of(agent.env.id, args.seed, ours, name, theirs)
    print(json.dumps(scores) if args.json else scores_text(scores, args.overrides))
    for path in written:
        print(f"Wrote {path}", file=sys.stderr if args.json else sys.stdout)
    refuse_failures(args, [ours, *filter(None, [theirs])], agent.env.max_failures)
    return 0


def play_both(
    args: argparse.Namespace,
    agent: "Player",
    baseline: "Player | None",
    seeds: range,
    metrics: list[str],
) -> "tuple[Score, Score | None]":
    from ddpg_lightning.evaluation.scoring import score_player

    if args.render:  # in one window
        agent = dataclasses.replace(agent, env=dataclasses.replace(agent.env, workers=0))
    may_stop = args.episodes is None
    try:
        theirs = score_player(baseline, seeds, may_stop) if baseline else None
        ours = score_player(
            agent,
            seeds,
            may_stop_early=may_stop and (theirs is None or theirs.is_deterministic),
            checks_repeating=not args.render or baseline is not None,
            new_metrics=metrics,
            render_mode="human" if args.render else None,
        )
        if baseline and theirs and may_stop and theirs.is_deterministic > ours.is_deterministic:
            theirs = score_player(baseline, seeds)
    except SimulatorError as error:
        error.add_note("No episode that was tried came to its end, so there is no score.")
        raise
    return ours, theirs


def refuse_failures(args: argparse.Namespace, scores: "list[Score]", most: int) -> None:
    if failed := [score for score in scores if score.failures]:
        seed, error = list(failed[0].failures)[-1], failed[0].last_error
        words = [args.source, *args.overrides, f"--seed={seed}", "--episodes=1"]
        words += [
            f"--{flag}={getattr(args, flag)}" for flag in ("env", "baseline") if getattr(args, flag)
        ]
        note = f"Replay seed {seed} with: ddpg-lightning {shell_command('evaluate', *words)}"
        if (count := sum(len(score.failures) for score in failed)) <= most or not error:
            print(note, file=sys.stderr)
            return
        error.add_note(f"{count_of(count, 'episode')} failed, and env.max_failures is {most:,}.")
        error.add_note(note)
        raise error


def checked_seeds(args: argparse.Namespace) -> range:
    episodes = args.episodes if args.episodes is not None else 3 if args.render else 100
    if not 1 <= episodes <= MOST_EPISODES:
        raise InputError(f"--episodes must be from 1 to {MOST_EPISODES:,}; got {episodes}")
    if args.seed < 0:
        raise InputError(f"--seed must be at least 0; got {args.seed}")
    return range(args.seed, args.seed + episodes)


def prepare_outputs(args: argparse.Namespace) -> None:
    from ddpg_lightning.evaluation.video import has_display, prepare_filming

    if args.render and not (has_display() or os.environ.get("SDL_VIDEODRIVER")):
        raise InputError("--render opens a window, but there is no display here. Try --video.")
    for path in args.trace:
        check_output(path, "--trace", ("csv", "png"))
    if args.video:
        prepare_filming(check_output(args.video, "--video", ("mp4", "gif")))


def write_outputs(
    args: argparse.Namespace, agent: "Player", baseline: "Player | None", seeds: range
) -> list[Path]:
    from ddpg_lightning.evaluation.trace import trace_episode, write_plot, write_table
    from ddpg_lightning.evaluation.video import film

    if args.video:
        film(agent, seeds[:MOST_FILMED], args.video)
    if args.trace:
        players = {"agent": agent, "baseline": baseline}
        traces = {who: trace_episode(each, seeds[0]) for who, each in players.items() if each}
    for path in args.trace:
        if path.suffix.lower() == ".csv":
            write_table(traces, path)
        else:
            write_plot(traces, path, f"{agent.env.id}, seed {seeds[0]}")
    return [*filter(None, [args.video]), *args.trace]
