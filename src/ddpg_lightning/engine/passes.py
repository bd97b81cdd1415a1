"""What is done to a recording's instructions: prune them, split them, order them, allot rows."""

from collections import defaultdict
from collections.abc import Sequence

from ddpg_lightning.engine.graph import Buffer, Instruction
from ddpg_lightning.engine.kernels import codes

Instructions = Sequence[Instruction]
FROM_PANELS = codes.BATCH_SUM, codes.WEIGHT_GRADIENT, codes.STORE


def pruned(instructions: Instructions, results: Instructions) -> list[Instruction]:
    """The results, and as much of the other instructions as they need."""
    needed: dict[Buffer, tuple[int, int]] = {}
    kept, wanted = [], set(map(id, results))
    for line in reversed(instructions):
        if id(line) not in wanted:
            (low, high), (start, stop) = needed.get(line.out.buffer, (0, 0)), line.out.extent(1)
            step = line.out.step or 1
            first = max(0, (low - stop) // step + 1)
            count = min(line.count, -((start - high) // step)) - first
            if count <= 0:
                continue
            out, *rest = (x._replace(offset=x.offset + first * x.step) for x in line.views)
            line = line._replace(count=count, out=out, operands=tuple(rest))
        kept.append(line)
        for x in line.operands:
            low, high = x.extent(line.count)
            before = needed.get(x.buffer, (low, high))
            needed[x.buffer] = min(low, before[0]), max(high, before[1])
    return kept[::-1]


def independent_parts(instructions: Instructions, may_split: bool) -> list[list[Instruction]]:
    """Parts that read none of one another's parameters, as the critics of an ensemble do."""
    steps = [line for line in instructions if line.code == codes.ADAM]
    trained = {line.out.buffer for line in steps}
    reads: dict[Buffer, int] = defaultdict(int)  # a bit for each of those steps that it depends on
    parts: dict[int, list[Instruction]] = {}  # results, by those bits
    for line in instructions:
        candidates = enumerate(steps) if any(x.buffer in trained for x in line.views) else ()
        bits = sum(1 << index for index, step in candidates if line.touches_output_of(step))
        for x in line.operands:
            bits |= reads[x.buffer]
        if line.out.buffer.tensor is None:
            reads[line.out.buffer] |= bits
            continue
        results = [line]
        for other in [each for each in parts if each & bits or not (may_split and each and bits)]:
            bits, results = bits | other, results + parts.pop(other)
        parts[bits] = results
    return [pruned(instructions, results) for results in parts.values()]


def stages(instructions: Instructions) -> list[list[Instruction]]:
    """Splits instructions into three or more stages. Odd ones run per panel, and Adam is last."""
    ready: dict[Buffer, int] = defaultdict(int)
    found: dict[int, list[Instruction]] = defaultdict(list)
    for line in (each for each in instructions if each.code != codes.ADAM):
        out, leaves_panels = line.out.buffer, line.code in FROM_PANELS
        stage = max((ready[x.buffer] for x in line.operands), default=0)
        stage += stage % 2 != (out.is_rows or leaves_panels)
        found[stage].append(line)
        ready[out] = max(ready[out], stage + leaves_panels)
    last = max([2, *ready.values()])
    found[last + last % 2] += [line for line in instructions if line.code == codes.ADAM]
    return [found[stage] for stage in range(max(found) + 1)]


def can_overwrite(line: Instruction, old: Buffer) -> bool:
    """Whether it writes each row only after its last read of that row in the old buffer."""
    is_norm = line.code == codes.NORM  # which adds a row
    keeps_order = is_norm or line.code == codes.NORM_BACKWARD or line.code <= codes.LAST_ELEMENTWISE
    layouts = {
        (x.offset, x.step, x.inner) for x in line.views if x.buffer in (old, line.out.buffer)
    }
    return keeps_order and len(layouts) == 1 and old.size + is_norm == line.out.buffer.size


def first_rows(instructions: Instructions) -> dict[Buffer, int]:
    """Returns each buffer's first row. Rows are reused as early as possible, to stay in cache."""
    last_use = {x.buffer: at for at, line in enumerate(instructions) for x in line.views}
    starts: dict[Buffer, int] = {}
    live: list[Buffer] = []
    for at, line in enumerate(instructions):
        if (out := line.out.buffer).is_rows and out not in starts:
            start = 0
            for other in sorted(live, key=starts.__getitem__):
                if start + out.size < starts[other]:
                    break
                start = starts[other] + other.size + 1  # a spare row lets NORM work in place
            dying = (x for x in live if last_use[x] == at and can_overwrite(line, x))
            starts[out] = next(map(starts.__getitem__, dying), start)
            live.append(out)
        live = [each for each in live if last_use[each] > at]
    return starts
