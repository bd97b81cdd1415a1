"""`evaluate`: replay a saved target actor, alone or beside a baseline."""

import argparse
import contextlib
import copy
import dataclasses
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

from ddpg_lightning.audit.scores import scores_of
from ddpg_lightning.cli.conditions import conditions_text, draw_conditions, worst_first
from ddpg_lightning.cli.output_files import check_output
from ddpg_lightning.cli.scores import scores_text
from ddpg_lightning.config.grid import grid_points
from ddpg_lightning.errors import InputError, RunError, SimulatorError
from ddpg_lightning.evaluation.baselines import baseline_player
from ddpg_lightning.evaluation.players import Player, PolicyPlayer
from ddpg_lightning.evaluation.replaying import replay_failure
from ddpg_lightning.evaluation.saved import Saved, open_saved
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.evaluation.scoring import score_player
from ddpg_lightning.evaluation.trace import (
    EpisodeLog,
    chosen_columns,
    set_points,
    trace_episode,
    write_logs,
    write_plot,
    write_table,
)
from ddpg_lightning.evaluation.video import film, has_display, prepare_filming
from ddpg_lightning.storage.outputs import own_outputs
from ddpg_lightning.text import count_of, shell_command

HELP = "Score a saved policy, alone or against a baseline."
EXAMPLE = "ddpg-lightning evaluate runs/my-run --baseline random --trace episode.png"
MOST_EPISODES = 1_000_000
MOST_FILMED, MOST_CONDITIONS = 3, 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="RUN_DIR_OR_FILE", help="a run folder, policy or checkpoint")
    add(
        "overrides",
        nargs="*",
        metavar="key=value",
        help="env.*, require or baseline keys",
    )
    add("--episodes", type=int, metavar="N", help="episodes to play (default: 100; --render: 3)")
    add("--seed", type=int, default=0, metavar="S", help="the first episode's seed (default: 0)")
    add("--env", metavar="ID", help="the environment, if not the one trained on")
    add("--baseline", metavar="X", help="compare with module:callable, another run, or random")
    add("--replay", type=Path, metavar="FILE", help="replay an episode from RUN_DIR/failures/")
    add("--json", action="store_true", help="print the results as one JSON object")
    add("--render", action="store_true", help="show the episodes in a window")
    add("--video", type=Path, metavar="FILE", help="film the first three episodes: .mp4 or .gif")
    add(
        "--trace",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="save the first episode step by step, as .csv or .png; may be repeated",
    )
    add("--data", type=Path, metavar="FILE", help="save the episodes as a .csv log to train on")
    add("--columns", metavar="A,B", help="the trace's columns, by name; * is a wildcard")
    add(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="score under each of these conditions; may be repeated",
    )
    add("--plot", type=Path, metavar="FILE", help="the plot of --grid (default: RUN_DIR/grid.png)")


def run(args: argparse.Namespace) -> int:
    seeds = checked_seeds(args)
    if args.replay:
        print(replay_failure(args.source, args.replay, args.overrides))
        return 0
    prepare_outputs(args)
    if args.grid:
        return run_grid(args, seeds)
    # Whatever the environment prints goes to stderr.
    with contextlib.redirect_stdout(sys.stderr), own_outputs(*outputs_of(args)):
        saved, name, baseline = open_players(args)
        # Files first, so that an environment with no renderer is refused at once.
        film_and_trace(args, saved.player, baseline, seeds)
        with episode_logs(args.data) as logs:
            ours, theirs = play_both(args, saved.player, baseline, seeds, saved.new_metrics, *logs)
    scores = scores_of(saved, args.seed, ours, name, theirs)
    print(json.dumps(scores) if args.json else scores_text(scores, args.overrides))
    print_shortcomings(args, saved)
    for path in outputs_of(args):
        print(f"Wrote {path}", file=sys.stderr if args.json else sys.stdout)
    refuse_failures(args, [ours, *filter(None, [theirs])], saved.player.env.max_failures)
    return 0


def open_players(args: argparse.Namespace) -> tuple[Saved, str | None, Player | None]:
    saved = open_saved(args.source, args.env, args.overrides)
    name = saved.baseline if args.baseline is None else args.baseline
    return saved, name, None if name is None else baseline_player(name, saved.player.env)


def print_shortcomings(args: argparse.Namespace, saved: Saved) -> None:
    if found := saved.player.policy.shortcomings():
        print("As its run recorded:", *found, file=sys.stderr if args.json else sys.stdout)


def run_grid(args: argparse.Namespace, seeds: range) -> int:
    source, points = args.source.expanduser(), grid_points(args.grid)
    if len(points) > MOST_CONDITIONS:
        raise InputError(f"--grid has {len(points):,} conditions; the most is {MOST_CONDITIONS:,}")
    if others := [key for key in points[0] if not key.startswith("env.")]:
        raise InputError(
            f"--grid takes keys under env, as in env.kwargs.{others[0]}=a,b; got {others[0]}"
        )
    cases = [copy.copy(args) for _ in points]
    for case, point in zip(cases, points, strict=True):
        case.overrides = [*args.overrides, *map("=".join, point.items())]
    conditions: list[dict] = []
    played = []
    with contextlib.redirect_stdout(sys.stderr):
        opened = list(map(open_players, cases))  # so that a mistake shows before any work
        picture = args.plot or (
            source / "grid.png" if source.is_dir() else source.with_suffix(".grid.png")
        )
        check_output(picture, "--plot", ("png",))
        for case, point, (saved, name, baseline) in zip(cases, points, opened, strict=True):
            try:
                ours, theirs = play_both(case, saved.player, baseline, seeds, saved.new_metrics)
            except (InputError, RunError) as error:
                error.add_note(f"That was with {shell_command(*case.overrides)}")
                if conditions:
                    print(conditions_text(worst_first(conditions)))
                raise
            conditions.append(
                {"condition": point} | scores_of(saved, args.seed, ours, name, theirs)
            )
            played.append((case, [ours, *filter(None, [theirs])], saved.player.env.max_failures))
    conditions = worst_first(conditions)
    print(json.dumps({"conditions": conditions}) if args.json else conditions_text(conditions))
    if "model" in conditions[0] and not args.json:
        print("These scores are ON THE MODEL, not the plant. --json has each held-out model's.")
    print_shortcomings(args, opened[0][0])
    with own_outputs(picture):
        draw_conditions(conditions, picture)
    print(f"Wrote {picture}", file=sys.stderr if args.json else sys.stdout)
    for each in played:
        refuse_failures(*each)
    return 0


def play_both(
    args: argparse.Namespace,
    agent: Player,
    baseline: Player | None,
    seeds: range,
    metrics: list[str],
    our_log: EpisodeLog | None = None,
    their_log: EpisodeLog | None = None,
) -> tuple[Score, Score | None]:
    if args.render:  # in one window
        agent = dataclasses.replace(agent, env=dataclasses.replace(agent.env, workers=0))
    may_stop = args.episodes is None
    try:
        theirs = score_player(baseline, seeds, may_stop, log=their_log) if baseline else None
        ours = score_player(
            agent,
            seeds,
            may_stop_early=may_stop and (theirs is None or theirs.is_deterministic),
            checks_repeating=not args.render or baseline is not None,
            new_metrics=metrics,
            log=our_log,
            render_mode="human" if args.render else None,
        )
        if baseline and theirs and may_stop and theirs.is_deterministic > ours.is_deterministic:
            theirs = score_player(baseline, seeds, log=their_log)
    except SimulatorError as error:
        error.add_note("No episode ran to its end, so there is no score.")
        raise
    return ours, theirs


def refuse_failures(args: argparse.Namespace, scores: list[Score], most: int) -> None:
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


def outputs_of(args: argparse.Namespace) -> list[Path]:
    return [*filter(None, [args.video, args.data]), *args.trace]


def prepare_outputs(args: argparse.Namespace) -> None:
    if args.grid and (args.render or args.video or args.trace or args.data):
        raise InputError(
            "--render, --video, --trace and --data show one condition, so they take no --grid"
        )
    for flag, needed in ("plot", "grid"), ("columns", "trace"):
        if getattr(args, flag) and not getattr(args, needed):
            raise InputError(f"--{flag} needs --{needed}")
    if args.render and not (has_display() or os.environ.get("SDL_VIDEODRIVER")):
        raise InputError("--render opens a window, but there is no display here. Try --video.")
    if args.data and args.data.resolve() in map(Path.resolve, args.trace):
        raise InputError(f"--data and --trace both name {args.data}. Give each a file of its own.")
    for path in args.trace:
        check_output(path, "--trace", ("csv", "png"))
    if args.data:
        check_output(args.data, "--data", ("csv",))
    if args.video:
        prepare_filming(check_output(args.video, "--video", ("mp4", "gif")))


@contextlib.contextmanager
def episode_logs(path: Path | None) -> Iterator[list[EpisodeLog]]:
    """Gives the agent's and the baseline's for scoring to fill, and then writes them to `path`."""
    if path is None:
        yield []
        return
    with TemporaryFile(dir=path.parent) as ours, TemporaryFile(dir=path.parent) as theirs:
        yield (logs := [EpisodeLog("agent", ours), EpisodeLog("baseline", theirs)])
        write_logs(logs, path)


def film_and_trace(
    args: argparse.Namespace, agent: PolicyPlayer, baseline: Player | None, seeds: range
) -> None:
    if args.video:
        film(agent, seeds[:MOST_FILMED], args.video)
    players = {"agent": agent, **({"baseline": baseline} if baseline else {})}
    if args.trace:
        traces = {who: trace_episode(each, seeds[0]) for who, each in players.items()}
        names = chosen_columns(list(traces["agent"]), args.columns)
    for path in args.trace:
        if path.suffix.lower() == ".csv":
            write_table(traces, names, path)
        else:
            write_plot(traces, names, set_points(agent), path, f"{agent.env.id}, seed {seeds[0]}")
