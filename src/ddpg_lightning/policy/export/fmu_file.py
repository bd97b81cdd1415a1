"""A policy as an FMI 2.0 co-simulation FMU, around its C file."""

import io
import tempfile
import uuid
import zipfile
from pathlib import Path
from string import Template
from typing import NamedTuple
from xml.etree import ElementTree

import fmpy
import numpy as np
from fmpy.fmi2 import FMU2Slave
from fmpy.validation import validate_fmu

from ddpg_lightning.errors import RunError
from ddpg_lightning.policy.export.agreement import Output
from ddpg_lightning.policy.export.c_check import FLAGS, components_of, run_checked
from ddpg_lightning.policy.export.c_file import resource
from ddpg_lightning.policy.policy import Policy
from ddpg_lightning.policy.status import Status
from ddpg_lightning.text import distinct_names, one_line
from ddpg_lightning.versions import VERSIONS

PERIOD = "The time between two steps of the controller. With 0, each communication step is one."
STATUSES = ", ".join(f"{each.value}: {each.name.lower()}" for each in Status)


class Variable(NamedTuple):
    name: str
    causality: str
    description: str
    start: float = 0.0
    limits: tuple[float, ...] = ()


def variables_of(policy: Policy) -> list[Variable]:
    """Returns the FMU's variables, in the order of fmu.c. All but the last are Reals."""
    labels, readers = policy.observations.labels(policy.env.names), policy.observations.readers()
    variables = [
        Variable(name, "input", "Observation", 0.0 if place is not None else weights[0])
        for (name, place), (_, weights) in zip(labels.items(), readers, strict=True)
    ]
    actions = [
        Variable(name, "output", "Action", np.clip(0, low, high), (low, high))
        for name, low, high in zip(policy.action_names, *policy.actions.limits()[:2], strict=True)
    ]
    if policy.guard and policy.guard.has_fallback:
        meaning = "Your own controller's action, which is given where the guard asks for it"
        variables += [Variable(f"fallback_{a.name}", "input", meaning, a.start) for a in actions]
    variables += [Variable("period", "parameter", PERIOD), *actions]
    variables.append(Variable("status", "output", STATUSES))
    names = distinct_names(one_line(each.name) for each in variables)
    return [each._replace(name=name) for each, name in zip(variables, names, strict=True)]


def model_description(policy: Policy, variables: list[Variable], prefix: str, guid: str) -> bytes:
    add, rules = ElementTree.SubElement, policy.guard.rules if policy.guard else []
    notes = [f"A controller for {policy.env.id}.", *policy.cautions()]
    root = ElementTree.Element(
        "fmiModelDescription",
        fmiVersion="2.0",
        modelName=prefix,
        guid=guid,
        description=one_line(" ".join([*notes, *(f"Guard: {rule.text}." for rule in rules)])),
        generationTool=f"ddpg-lightning (format {VERSIONS['export']})",
    )
    abilities = {
        "canHandleVariableCommunicationStepSize": "true",
        "canNotUseMemoryManagementFunctions": "true",
    }
    simulation = add(root, "CoSimulation", abilities, modelIdentifier=prefix)
    add(add(simulation, "SourceFiles"), "File", name="fmu.c")
    listed, structure = add(root, "ModelVariables"), add(root, "ModelStructure")
    unknowns = add(structure, "Outputs"), add(structure, "InitialUnknowns")
    for reference, (name, causality, description, start, limits) in enumerate(variables):
        is_status = reference == len(variables) - 1
        variability = (
            "fixed" if causality == "parameter" else "discrete" if is_status else "continuous"
        )
        about = {"name": name, "valueReference": str(reference), "description": description}
        variable = add(
            listed, "ScalarVariable", about, causality=causality, variability=variability
        )
        numbers = (
            zip(("min", "max"), limits, strict=False)
            if causality == "output"
            else [("start", start)]
        )
        add(
            variable,
            "Integer" if is_status else "Real",
            {key: repr(float(x)) for key, x in numbers},
        )
        for parent in unknowns if causality == "output" else ():
            add(parent, "Unknown", index=str(reference + 1))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "UTF-8", xml_declaration=True))


def policy_to_fmu(policy: Policy, source: str, prefix: str, compiler: str | None) -> bytes:
    """Builds the FMU around the C file `source`. With no compiler, it holds only sources."""
    variables, guid = variables_of(policy), str(uuid.uuid5(uuid.NAMESPACE_OID, source))
    wrapper = Template(resource("fmu.c")).substitute(
        prefix=prefix,
        PREFIX=prefix.upper(),
        guid=guid,
        has_memory=int(bool(policy.state_size)),
        has_fallback=int(bool(policy.guard and policy.guard.has_fallback)),
        are_whole=", ".join(str(int(each.kind != "f")) for each in policy.actions.dtypes()),
        starts=", ".join(repr(float(each.start)) for each in variables[:-1]),
    )
    sources = {"fmu.c": wrapper.encode(), "policy.c": source.encode()}
    files = {f"sources/{name}": content for name, content in sources.items()}
    files["modelDescription.xml"] = model_description(policy, variables, prefix, guid)
    if compiler:
        library = f"binaries/{fmpy.platform}/{prefix}{fmpy.sharedLibraryExtension}"
        files[library] = compiled(sources, compiler)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # with no date, so that an export repeats
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    if problems := validate_fmu(io.BytesIO(content.getvalue())):
        raise RunError(f"FMPy finds the FMU invalid, so nothing was written. {problems[0]}")
    return content.getvalue()


def compiled(sources: dict[str, bytes], compiler: str) -> bytes:
    headers = Path(fmpy.__file__).with_name("c-code")
    shared = ["-shared", "-fPIC", "-fvisibility=hidden", "-DDISABLE_PREFIX", f"-I{headers}"]
    with tempfile.TemporaryDirectory() as folder:
        for name, content in sources.items():
            Path(folder, name).write_bytes(content)
        run_checked([compiler, *FLAGS, *shared, "fmu.c", "-o", "library.so"], Path(folder))
        return Path(folder, "library.so").read_bytes()


def refuse_other_outputs(content: bytes, policy: Policy, flat: np.ndarray, of_c: Output) -> None:
    """Steps the FMU through the observations, as one episode. It must give what its C file does."""
    variables = variables_of(policy)
    *actions, status = (n for n, each in enumerate(variables) if each.causality == "output")
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
        model = fmpy.read_model_description(folder)
        fmu = FMU2Slave(
            guid=model.guid,
            unzipDirectory=folder,
            modelIdentifier=model.modelName,
            instanceName="check",
        )
        fmu.instantiate()
        try:
            fmu.setupExperiment()
            fmu.enterInitializationMode()
            fmu.exitInitializationMode()
            for step, row in enumerate(components_of(policy, flat, np.float64)):
                fmu.setReal(range(len(row)), row)
                fmu.doStep(step, 1)
                is_same = np.array_equal(fmu.getReal(actions), np.ravel(of_c.actions[step]))
                (given,) = fmu.getInteger([status])
                if given != of_c.statuses[step] or not (is_same or given == Status.FALLBACK):
                    raise RunError(
                        "the FMU acts differently from its C file, so nothing was written"
                    )
        finally:
            fmu.freeInstance()
