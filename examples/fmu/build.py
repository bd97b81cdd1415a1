"""Compiles the two-tank model into tanks.fmu, in the working folder. It needs a C compiler."""

import subprocess
import tempfile
import zipfile
from pathlib import Path

import fmpy

HERE = Path(__file__).parent


def build(path: str = "tanks.fmu") -> None:
    headers, name = Path(fmpy.__file__).with_name("c-code"), f"tanks{fmpy.sharedLibraryExtension}"
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(path, "w") as fmu:
        library, sources = Path(folder, name), sorted(HERE.glob("*.c"))
        flags = ["-shared", "-fPIC", "-O2", f"-I{headers}"]
        subprocess.run(["cc", *flags, *sources, "-lm", "-o", library], check=True)
        fmu.write(library, f"binaries/{fmpy.platform}/{name}")
        fmu.write(HERE / "modelDescription.xml", "modelDescription.xml")


if __name__ == "__main__":
    build()
