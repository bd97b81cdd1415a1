"""Builds each kind of export, and runs it beside the policy. ONNX and FMPy are extras."""

from pathlib import Path

import numpy as np

from ddpg_lightning.policy.export.agreement import refuse_disagreement
from ddpg_lightning.policy.export.c_check import check_in_float, find_compiler, run_c
from ddpg_lightning.policy.export.c_file import policy_to_c, prefix_of
from ddpg_lightning.policy.export.c_function import uses_double
from ddpg_lightning.policy.policy import Policy


def as_onnx(policy: Policy, flat: np.ndarray) -> bytes:
    """Returns the ONNX file, once it acts as the policy does on the observations `flat`."""
    from ddpg_lightning.policy.export.onnx_file import policy_to_onnx, run_onnx

    content = policy_to_onnx(policy)
    refuse_disagreement(policy, flat, run_onnx(content, policy, flat))
    return content


def as_fmu(policy: Policy, flat: np.ndarray, path: Path, verdict: str) -> tuple[bytes, str]:
    """Returns the FMU, and a sentence that says how it was checked."""
    import fmpy

    from ddpg_lightning.policy.export.fmu_file import policy_to_fmu, refuse_other_outputs

    prefix, compiler = prefix_of(path.stem), find_compiler()
    source = policy_to_c(policy, prefix, "unchecked")
    content = policy_to_fmu(policy, source, prefix, compiler)
    if compiler is None:
        return content, "No C compiler was found, so it holds only sources, and is NOT checked."
    output = run_c(source, prefix, policy, flat, compiler, all_float=False)
    refuse_disagreement(policy, flat, output)
    refuse_other_outputs(content, policy, flat, output)
    return content, f"It is built for {fmpy.platform}. In FMPy it is valid, and {verdict}"


def as_c(
    policy: Policy, flat: np.ndarray, edges: np.ndarray, path: Path, verdict: str
) -> tuple[bytes, str]:
    """Returns the C file, and a sentence that says how it was checked."""
    prefix, compiler = prefix_of(path.stem), find_compiler()
    if compiler is None:
        source = policy_to_c(policy, prefix, "unchecked")
        return source.encode(), f"No C compiler was found, so {prefix}_act() is NOT checked."
    in_float = check_in_float(prefix, policy, flat, compiler) if uses_double(policy) else None
    source = policy_to_c(policy, prefix, in_float or "unchecked")
    flat = np.vstack([flat, edges])  # not in float, where an edge moves with its rounding
    output = run_c(source, prefix, policy, flat, compiler, all_float=False)
    refuse_disagreement(policy, flat, output)
    check = f"Compiled with {compiler}, {prefix}_act() {verdict}"
    if in_float == "passed":
        check += f" It uses double, and passes in float too: #define {prefix.upper()}_ALL_FLOAT."
    elif in_float == "failed":
        check += " It needs a 64-bit double: in float it gives other actions."
    return source.encode(), check
