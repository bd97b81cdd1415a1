"""Finds our columns among the names in a log's header."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from ddpg_lightning.errors import InputError
from ddpg_lightning.text import did_you_mean, distinct_names, nearest, one_line

# Optional columns, with the names that other tools give them, as `loose` spells those.
MARKS = {
    "player": "player",
    "env": "(env|worker)(id|index|idx|number|num|no|nr|#)?|environment(id|index|idx)",
    "episode": "(episode|ep|trajectory|traj)(id|index|idx|number|num|no|nr|#)?",
    "step": "step(id|index|idx|number|num|no|nr|#)?",
    "terminated": "(is)?(terminated|terminals?|terminations?)",
    "truncated": "(is)?(truncated|truncations?|timeouts?|timelimittruncated)",
    "done": "(is)?(dones?|last)|episodeend",
    "time": "(elapsed|sim)?time(step|s|sec|ms)?|seconds|elapsed",
    "timestamp": "(timestamp|datetime)(utc)?",
}
UNIT = re.compile(r"\s*(\(.*\)|\[(?!\d+\]).*\])$")


def plain(name: str) -> str:
    """Returns a name without NumPy's comment sign, or the apostrophe that keeps it text."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).lstrip("#' ")


def loose(name: str) -> str:
    """Returns a spelling in which `Action_0` and `action[0]` are alike."""
    return re.sub(r"[\s_.\[\]]|(?<=\w)-(?=\w)", "", plain(name).casefold())


def without_unit(name: str) -> str:
    return loose(UNIT.sub("", plain(name)))


class MissingColumn(InputError):
    name = ""  # ours


class LogColumns:
    """The columns that a log needs or may have. `mapping` is `data.columns`."""

    def __init__(
        self, seen: Sequence[str], acting: Sequence[str], mapping: Mapping[str, str], paid: bool
    ) -> None:
        """`paid` says that the log must hold the reward."""
        names = distinct_names([*seen, *acting, "reward"], taken=["player", "step"])
        self.seen, self.acting, self.reward = names[: len(seen)], names[len(seen) : -1], names[-1]
        self.needed = names if paid else names[:-1]
        # Our name for each mark: `episode_`, say, where the observation has an `episode`.
        self.marks = dict(zip(MARKS, distinct_names(MARKS, taken=names), strict=True))
        self.labels = self.marks["player"], self.marks["env"], self.marks["episode"]
        ours = [*names, *self.marks.values()]
        for name in mapping.keys() - ours:
            hint = did_you_mean(nearest(name, ours)) or f" They are {', '.join(ours):.400}."
            raise InputError(f"data.columns: '{name}' is not a column that the run reads.{hint}")
        self.mapping = mapping
        self.required = [*mapping, *(name for name in self.needed if name not in mapping)]
        self.wanted = {name: mapping.get(name, name) for name in [*self.required, *ours]}
        self.keys = {without_unit(self.wanted[name]) for name in self.required}

    def header_among(self, rows: Sequence[Sequence[str]]) -> tuple[tuple[int, int], int]:
        """Returns the score and the index of the row that has the most of our names."""
        scores = [
            (len(self.keys & set(map(without_unit, row))), sum(c[:1].isalpha() for c in row))
            for row in rows
        ] or [(0, 0)]
        return max(scores), scores.index(max(scores))

    def find(self, header: Sequence[str], where: str) -> dict[str, int]:
        """Returns each column's index. A closer spelling wins, and no column serves twice."""
        found: dict[str, int] = {}
        for spell in plain, loose, without_unit:
            free = {at: spell(cell) for at, cell in enumerate(header) if at not in found.values()}
            for name in [name for name in self.wanted if name not in found]:
                wanted = (plain if spell is plain else loose)(self.wanted[name])
                same = [at for at, cell in free.items() if cell == wanted]
                if len(same) > 1:
                    raise InputError(f"{where}: {len(same)} columns are named '{wanted}'")
                if same and (name in self.mapping or same[0] not in found.values()):
                    found[name] = same[0]
        for mark, name in self.marks.items():
            for at, cell in enumerate(header):
                is_time = mark == "time" and UNIT.sub("", plain(cell)) == "t"  # T is a temperature
                is_alias = is_time or re.fullmatch(MARKS[mark], without_unit(cell))
                if is_alias and at not in found.values():
                    found.setdefault(name, at)
        for name in self.required:
            if name not in found:
                others = [cell for at, cell in enumerate(header) if at not in found.values()]
                error = MissingColumn(f"{where}: {self.missing(name, header, others)}")
                error.name = name
                raise error
        return found

    def missing(self, name: str, header: Sequence[str], others: Sequence[str]) -> str:
        listed = one_line(", ".join(filter(None, map(plain, header))))
        hint = did_you_mean(nearest(self.wanted[name], filter(None, map(plain, others))))
        remedy = f"Give its name under data.columns, as in {{'{name}': NAME}}."
        if name == self.reward:
            remedy += " If the log has no reward, set data.reward=module:callable."
        return (
            f"there is no column '{self.wanted[name]}'.{hint or f' It has {listed:.300}.'} {remedy}"
        )
