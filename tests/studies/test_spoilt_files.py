"""Any value in a study's files may be of the wrong type. `report` then names its file and key."""

import copy
import functools
import json
import math
import operator
import random
import shutil

import pytest
import yaml

from ddpg_lightning.errors import InputError
from ddpg_lightning.studies.report import files, tables
from ddpg_lightning.studies.report.results import summarise
from ddpg_lightning.studies.report.runs import find_runs

VALUES = [None, True, "text", "", "\ud800", -1, 0.5, 10**400, math.nan, [], [[1]], {}, {"a": [1]}]
FIGURES = {"cost": 1.5}
BASELINE = {"name": "random", "return": -3.0, "metrics": FIGURES, "missing_metrics": {"cost": 2}}


def places(tree, path=()):
    """The path to every value, sections and lists' items included."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield (*path, key)
        if isinstance(tree[key], dict | list):
            yield from places(tree[key], (*path, key))


@pytest.mark.parametrize("name", ["seed-0/config.yaml", "seed-0/summary.json", "variant.json"])
def test_a_spoilt_value_is_named_or_harmless(swept, tmp_path, monkeypatch, name):
    [variant] = swept.path.glob("study/*/tiny")
    shutil.copytree(variant / "seed-0", tmp_path / "seed-0")
    manifest = json.loads((variant / "variant.json").read_text())
    # Seed 1 has not begun, so the report goes by the manifest's config.
    (tmp_path / "variant.json").write_text(json.dumps(manifest | {"seeds": [0, 1]}))
    path = tmp_path / name
    dump = json.dumps if path.suffix == ".json" else yaml.safe_dump
    sound = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_text())
    if "summary" in name:
        sound |= {"threshold": "baseline", "metrics": dict(FIGURES), "baseline": BASELINE}
        sound["missing_metrics"] = {"cost": 1}
    monkeypatch.setattr(files, "learning_curves", lambda _: None)
    monkeypatch.setattr(files, "write_atomically", lambda *_: None)
    rng, refused = random.Random(0), set()
    for *sections, key in places(sound):
        # A config has many keys, and the tests of loading try their values.
        is_config = "config" in name or ("variant" in name and sections)
        others = rng.sample(VALUES, int(rng.random() < 0.25)) if is_config else VALUES
        for value in [[{"a": None}], *others]:
            spoilt = copy.deepcopy(sound)
            functools.reduce(operator.getitem, sections, spoilt)[key] = value
            path.write_text(dump(spoilt))
            try:
                tasks = summarise(find_runs([tmp_path]))
                files.write_report(tasks, tmp_path)
                tables.variants_table(tasks[0])
            except InputError as error:
                message = str(error)
            else:
                continue
            named = key if isinstance(key, str) else sections[-1]
            assert str(path) in message
            assert named in message.replace(str(path), "")
            refused.add((*sections, key))
    unchecked = {place[0] for place in set(places(sound)) - refused}
    assert not unchecked & {"solved", "steps", "threshold", "metrics", "baseline", "final_return"}
    assert "summary" in name or not unchecked
