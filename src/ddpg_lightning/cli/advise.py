"""`advise`: print the article's values for an environment, as a config with its reasons."""

import argparse
import contextlib
import statistics
import sys
import textwrap

from ddpg_lightning.config.loading import differing_keys, load_config, value_at
from ddpg_lightning.config.yaml_text import dump_yaml
from ddpg_lightning.text import count_of

HELP = "Suggest values for the delay_ddpg preset, from an environment's episode length."
EXAMPLE = "ddpg-lightning advise LunarLanderContinuous-v3 > lander.yaml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", metavar="ENV", help="an id, module:Id-v0 or module:callable")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="key=value",
        help="such as env.kwargs.g=1.6 or algorithm=td3",
    )


def run(args: argparse.Namespace) -> int:
    env_id = f"env.id={args.env.removeprefix('env.id=')}"
    config = load_config(None, [env_id, *args.overrides])
    from ddpg_lightning.envs.advice import advise, typical_length
    from ddpg_lightning.envs.probe import probe
    from ddpg_lightning.evaluation.baselines import guarding_for

    with contextlib.redirect_stdout(sys.stderr):  # whatever the environment prints
        probed = probe(config.env, None, guarding_for(config.policy, config.env, config.baseline))
    advice = advise(probed, config.replay.batch_size, config.policy.action_repeat)
    mean, episodes = statistics.fmean(probed.lengths), count_of(len(probed.lengths), "episode")
    comment(f"With random actions, an episode lasted {mean:,.1f} steps on average, in {episodes}.")
    comment(f"The nearest power of two is S = {typical_length(probed.lengths)}.")
    comment("This is a config: save it, and pass it to train with --config.")
    preset = load_config(None, [env_id, f"algorithm={config.algorithm}"])
    typed = [key for key in differing_keys(preset, config) if key not in advice]
    for key in ["version", "algorithm", "env.id", *typed]:
        print(dump_yaml({key: value_at(config, key)}), end="")
    for key, (value, reason, warning) in advice.items():
        print()
        comment(reason)
        if warning:
            comment(f"Warning: {warning}")
        print(dump_yaml({key: value}), end="")
    return 0


def comment(text: str) -> None:
    print(textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# "))
