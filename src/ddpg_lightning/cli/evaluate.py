"""`evaluate`: replay a saved target actor."""

import argparse
import contextlib
import json
import os
import statistics
import sys
from pathlib import Path

from ddpg_lightning.errors import InputError

HELP = "Play a saved policy without noise, and report its returns."
EXAMPLE = "ddpg-lightning evaluate runs/my-run --episodes 100 --json"
MOST_EPISODES = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", type=Path, metavar="RUN_DIR_OR_FILE", help="a run folder, policy or checkpoint"
    )
    parser.add_argument(
        "--episodes", type=int, metavar="N", help="how many to play (100; with --render, 3)"
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="S", help="episode i is reset with seed S + i (0)"
    )
    parser.add_argument("--env", metavar="ID", help="the environment, if not the one trained on")
    parser.add_argument("--json", action="store_true", help="print one JSON object and no more")
    parser.add_argument("--render", action="store_true", help="watch it in a window")


def run(args: argparse.Namespace) -> int:
    episodes = args.episodes if args.episodes is not None else 3 if args.render else 100
    if not 1 <= episodes <= MOST_EPISODES:
        raise InputError(f"--episodes must be from 1 to {MOST_EPISODES:,}; got {episodes}")
    if args.seed < 0:
        raise InputError(f"--seed must be at least 0; got {args.seed}")
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    if args.render and sys.platform == "linux" and not any(map(os.environ.get, displays)):
        raise InputError("--render opens a window, but there is no display here")
    from ddpg_lightning.policy.replaying import replay_saved
    from ddpg_lightning.policy.trial import spread

    seeds = range(args.seed, args.seed + episodes)
    with contextlib.redirect_stdout(sys.stderr):  # whatever the environment prints
        env_id, (returns, lengths) = replay_saved(args.source, seeds, args.env, args.render)
    mean, std, worst = statistics.fmean(returns), spread(returns), min(returns)
    if args.json:
        figures = {"mean": mean, "std": std, "min": worst, "max": max(returns)}
        episodes_played = {"seed": args.seed, "returns": returns, "lengths": lengths}
        print(json.dumps({"env": env_id, **figures, **episodes_played}))
    elif episodes == 1:
        print(f"{env_id}, one episode, seed {args.seed}: return {mean:.5g}")
    else:
        print(f"{env_id}, {episodes:,} episodes, seeds {seeds[0]} to {seeds[-1]}")
        print(f"  mean return    {mean:.5g} (standard error {std / episodes**0.5:.3g})")
        print(f"  spread (std)   {std:.3g}")
        print(f"  worst episode  {worst:.5g} (seed {seeds[returns.index(worst)]})")
    return 0
