"""Compiles an exported C file with the system's compiler, and runs it."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from string import Template

import numpy as np

from ddpg_lightning.errors import RunError
from ddpg_lightning.policy.export.agreement import Output, refuse_disagreement
from ddpg_lightning.policy.export.c_file import FloatCheck, policy_to_c
from ddpg_lightning.policy.export.c_function import action_type, observation_type
from ddpg_lightning.policy.policy import Policy

DTYPES = {"float": np.float32, "double": np.float64, "long": np.long}
FLAGS = ("-std=c99", "-O1")
DRIVER = Template("""
#include <stdio.h>
$option
#include "exported.c"
int main(void)
{
    ${prefix}_observation_t observation[${PREFIX}_OBSERVATION_SIZE + 1];
    ${prefix}_action_t action[${PREFIX}_ACTION_SIZE] = {0};
    FILE *in = fopen("observations", "rb"), *out = fopen("actions", "wb");
    FILE *held = fopen("held", "wb"), *statuses = fopen("statuses", "wb");
    $declaration
    static unsigned char images[$image_bytes + 1];
    while (fread(observation, sizeof *observation, ${PREFIX}_OBSERVATION_SIZE, in)
           + fread(images, 1, $image_bytes, in)) {
        int status = ${prefix}_status(observation);
        if (${prefix}_act($state $images observation, action) != (status == 2 ? 2 : 0)) return 1;
        fputc(status, statuses);
        fwrite(action, sizeof action, 1, out);
        $write_held
    }
    return fclose(out) || fclose(held) || fclose(statuses);
}
""")


def find_compiler() -> str | None:
    """Returns this machine's C compiler. It is not $CC, which may build for a microcontroller."""
    return next(filter(shutil.which, ["cc", "gcc", "clang"]), None)


def run_checked(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RunError(
            f"checking the C file, {Path(command[0]).name} failed with exit code "
            f"{done.returncode}, so nothing was written. {done.stderr[:2000]}"
        )


def components_of(policy: Policy, flat: np.ndarray, dtype: type) -> np.ndarray:
    """The observations as C takes them, with each choice as its number."""
    parts = policy.observations.unflatten(flat)
    return np.hstack([x.reshape(len(flat), -1).astype(dtype) for x in [flat[:, :0], *parts]])


def run_c(
    source: str, prefix: str, policy: Policy, flat: np.ndarray, compiler: str, all_float: bool
) -> Output:
    """Compiles the source, and runs it on the observations as one episode."""
    dtypes = DTYPES | {"double": np.float32} if all_float else DTYPES
    observations = components_of(policy, flat, dtypes[observation_type(policy)])
    images = [each.reshape(len(flat), -1) for each in policy.observations.enlarged(flat)]
    driver = DRIVER.substitute(
        images="images," if images else "",
        image_bytes=sum(each.shape[1] for each in images),
        prefix=prefix,
        PREFIX=prefix.upper(),
        option=f"#define {prefix.upper()}_ALL_FLOAT" if all_float else "",
        declaration=f"static {prefix}_state_t state;" if policy.state_size else "",
        write_held="fwrite(state.held, sizeof state.held, 1, held);" if policy.state_size else "",
        state="&state," if policy.state_size else "",
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "exported.c").write_text(source)
        (folder / "driver.c").write_text(driver)
        np.hstack([np.ascontiguousarray(observations).view(np.uint8), *images]).tofile(
            folder / "observations"
        )
        program = str(folder / "driver.exe")
        run_checked([compiler, *FLAGS, "driver.c", "-o", program], folder)
        run_checked([program], folder)
        actions = np.fromfile(folder / "actions", dtypes[action_type(policy)])
        held = np.fromfile(folder / "held", np.float32).reshape(len(flat), -1)
        statuses = np.fromfile(folder / "statuses", np.uint8)
    return Output(
        actions.reshape(len(flat), -1),
        statuses,
        held if held.size else None,
    )


def check_in_float(prefix: str, policy: Policy, flat: np.ndarray, compiler: str) -> FloatCheck:
    """Against the policy on the unrounded observations, so that a lost signal shows."""
    source = policy_to_c(policy, prefix, "passed")
    try:
        with np.errstate(over="ignore"):  # the file then refuses the observation
            output = run_c(source, prefix, policy, flat, compiler, all_float=True)
        refuse_disagreement(policy, flat, output)
    except RunError:
        return "failed"
    return "passed"
