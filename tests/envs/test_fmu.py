"""The FMU example, on models that refuse to have their outputs set."""

import re
import subprocess
import zipfile
from pathlib import Path

import fmpy
import numpy as np
import pytest

from examples.fmu.build import build
from examples.fmu.tanks import Tanks

DESCRIPTION = """<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="3.0" modelName="Two tanks" instantiationToken="tanks">
  <CoSimulation modelIdentifier="tanks"/>
  <ModelVariables>
    <Float64 name="pump" valueReference="0" causality="input" start="0"/>
    <Float64 name="upper" valueReference="1" causality="output"/>
    <Float64 name="lower" valueReference="2" causality="output"/>
    <Float64 name="upper_start" valueReference="3" causality="parameter" start="0"/>
    <Float64 name="lower_start" valueReference="4" causality="parameter" start="0"/>
    <Float64 name="time" valueReference="5" causality="independent"/>
  </ModelVariables>
  <ModelStructure>
    <Output valueReference="1"/><Output valueReference="2"/>
    <InitialUnknown valueReference="1"/><InitialUnknown valueReference="2"/>
  </ModelStructure>
</fmiModelDescription>
"""


def build_for_fmi_3():
    source = Path(__file__).with_name("tanks3.c").read_text()
    header = Path(fmpy.__file__).with_name("c-code").joinpath("fmi3Functions.h").read_text()
    unused = {*re.findall(r"fmi3FullName\((fmi3\w+)\)", header)} - {*re.findall(r"fmi3\w+", source)}
    Path("tanks.c").write_text(source + "".join(f"int {f}(void) {{ return 3; }}\n" for f in unused))
    subprocess.run(["cc", "-shared", "-fPIC", "tanks.c", "-lm", "-o", "library"], check=True)
    with zipfile.ZipFile("tanks.fmu", "w") as fmu:
        fmu.write("library", f"binaries/{fmpy.platform_tuple}/tanks{fmpy.sharedLibraryExtension}")
        fmu.writestr("modelDescription.xml", DESCRIPTION)


@pytest.mark.parametrize("build_model", [build, build_for_fmi_3])
def test_the_tanks_start_from_their_seed_and_settle(here, build_model):
    build_model()
    with Tanks() as tanks:
        for _ in range(2):
            assert tanks.reset(seed=0)[0] == pytest.approx([0.3428, 0.1369, 0.7459], abs=1e-4)
            levels = [tanks.step(np.float32([0.5]))[0] for _ in range(400)][-1]
            assert levels[:2] == pytest.approx([0.5625, 0.5625], abs=1e-4)  # 0.02 √h = 0.015
