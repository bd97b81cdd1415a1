"""Compiles an exported C file with the system's compiler, and runs it."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from string import Template

import numpy as np

from ddpg_lightning.errors import RunError
from ddpg_lightning.policy.export.c_file import action_type, observation_type
from ddpg_lightning.policy.policy import Policy

DTYPES = {"float": np.float32, "double": np.float64, "long": np.long}
DRIVER = Template("""
#include <stdio.h>
#include "exported.c"
int main(void)
{
    ${prefix}_observation_t observation[${PREFIX}_OBSERVATION_SIZE];
    ${prefix}_action_t action[${PREFIX}_ACTION_SIZE];
    FILE *in = fopen("observations", "rb"), *out = fopen("actions", "wb");
    $declaration
    while (fread(observation, sizeof observation, 1, in)) {
        if (${prefix}_act($state observation, action)) return 1;
        fwrite(action, sizeof action, 1, out);
    }
    return fclose(out);
}
""")


def find_compiler() -> str | None:
    """Not $CC, which may build for a microcontroller."""
    return next(filter(shutil.which, ["cc", "gcc", "clang"]), None)


def run_c(source: str, prefix: str, policy: Policy, flat: np.ndarray, compiler: str) -> np.ndarray:
    """As one episode."""
    parts = [part.reshape(len(flat), -1) for part in policy.observations.unflatten(flat)]
    observations = np.hstack([part.astype(DTYPES[observation_type(policy)]) for part in parts])
    driver = DRIVER.substitute(
        prefix=prefix,
        PREFIX=prefix.upper(),
        declaration=f"static {prefix}_state_t state;" if policy.state_size else "",
        state="&state," if policy.state_size else "",
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "exported.c").write_text(source)
        (folder / "driver.c").write_text(driver)
        observations.tofile(folder / "observations")
        program = str(folder / "driver.exe")
        for command in [compiler, "-std=c99", "-O1", "driver.c", "-o", program], [program]:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise RunError(
                    f"checking the C file, {Path(command[0]).name} failed with exit code "
                    f"{done.returncode}, so nothing was written. {done.stderr[:2000]}"
                )
        actions = np.fromfile(folder / "actions", DTYPES[action_type(policy)])
    return actions.reshape(len(flat), *policy.action_space.shape)
