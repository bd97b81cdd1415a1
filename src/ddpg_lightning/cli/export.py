"""`export`: write a policy as ONNX, C or an FMU, once the file is seen to act as it does."""

import argparse
import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ddpg_lightning.cli.output_files import check_output
from ddpg_lightning.errors import InputError, require_extra

if TYPE_CHECKING:
    from ddpg_lightning.policy.policy import Policy

HELP = "Export a policy as ONNX, as one C file with no dependencies, or as an FMU."
EXAMPLE = "ddpg-lightning export runs/my-run controller.onnx"
MOST_PLAYED_STEPS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="RUN_DIR_OR_FILE", help="a run folder, policy or checkpoint")
    add("out", type=Path, metavar="OUT", help="a file that ends in .fmu, .onnx or .c")
    add("--env", metavar="ID", help="for a policy file: check on an episode of this environment")


def run(args: argparse.Namespace) -> int:
    from ddpg_lightning.policy.export.checked import as_c, as_fmu, as_onnx
    from ddpg_lightning.policy.export.samples import edge_samples
    from ddpg_lightning.policy.file import read_policy
    from ddpg_lightning.storage.atomic import write_atomically
    from ddpg_lightning.storage.outputs import own_outputs

    policy = read_policy(args.source)
    kind = check_output(args.out, "OUT", ("fmu", "onnx", "c"))
    if kind == "onnx":
        require_extra("onnx", "onnx", "ONNX export")
        require_extra("onnxruntime", "onnx", "ONNX export")
    elif kind == "fmu":
        if policy.observations.images:
            raise InputError("an FMI 2.0 FMU has no input for an image. Export to .c or .onnx.")
        require_extra("fmpy", "fmu", "FMU export")
    flat, described = observations_for(policy, args)
    verdict = f"acts as the policy does, on {len(flat)} {described}"
    edges = edge_samples(policy, flat)
    verdict += f" and {len(edges)} at the edges of its guard's rules." if len(edges) else "."
    if kind == "onnx":
        content, check = as_onnx(policy, np.vstack([flat, edges])), f"In onnxruntime it {verdict}"
    elif kind == "fmu":
        content, check = as_fmu(policy, np.vstack([flat, edges]), args.out, verdict)
    else:
        content, check = as_c(policy, flat, edges, args.out, verdict)
    with own_outputs(args.out):
        write_atomically(args.out, content)
    print(f"Wrote {args.out} ({len(content) / 1000:,.0f} kB). {check}")
    if cautions := policy.cautions():
        print(*cautions)
    return 0


def observations_for(policy: "Policy", args: argparse.Namespace) -> tuple[np.ndarray, str]:
    """Flat observations to check the file on, and what they are."""
    from ddpg_lightning.policy.export.samples import drawn_samples, kept_samples

    if (samples := kept_samples(policy, args.source.expanduser())) is not None:
        return samples.astype(float), "real observations"
    if args.env:
        return played_observations(args), "real observations"
    return drawn_samples(policy), "observations drawn at random"


def played_observations(args: argparse.Namespace) -> np.ndarray:
    from ddpg_lightning.evaluation.saved import open_saved

    seen = []
    with contextlib.redirect_stdout(sys.stderr):  # whatever the environment prints
        player = open_saved(args.source, args.env).player
        player.play([0], watch=lambda _, step: seen.append(step.observation))
    return np.array(seen[:MOST_PLAYED_STEPS])
