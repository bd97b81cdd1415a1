"""Shows that two conditions cannot hold together, by exact linear arithmetic.

A product, a quotient or a square of observations counts as one more unknown, so a pair that
excludes each other only through such terms is not shown to.
"""

import itertools
from collections.abc import Iterator
from fractions import Fraction

from ddpg_lightning.config.conditions import Tree
from ddpg_lightning.errors import InputError

MOST_WORK = 10_000  # sums of linear forms, for all the rules of a guard

Form = dict[Tree, Fraction]
"""A linear form: each unknown's coefficient, and the constant under ONE."""
Case = list[tuple[Form, bool]]
"""Forms that are all at most 0, or with True below it."""
ONE = 1.0


class Exclusion:
    def __init__(self) -> None:
        self.work = 0

    def holds(self, first: Tree, second: Tree) -> bool:
        return not any(map(self.is_feasible, self.cases(("and", first, second))))

    def combined(self, *terms: tuple[Fraction | int, Form]) -> Form:
        self.work += 1
        if self.work > MOST_WORK:
            raise InputError("policy.guard is too complex to check for conflicts. Simplify it.")
        total: Form = {}
        for factor, form in terms:
            for unknown, coefficient in form.items():
                total[unknown] = total.get(unknown, 0) + factor * coefficient
        return {unknown: each for unknown, each in total.items() if each}

    def cases(self, tree: Tree) -> Iterator[Case]:
        """The condition holds where any one of these does."""
        assert isinstance(tree, tuple)
        sign, left, right = tree
        if sign == "or":
            yield from itertools.chain(self.cases(left), self.cases(right))
        elif sign == "and":
            yield from (one + other for one in self.cases(left) for other in self.cases(right))
        else:
            for form, case in self.forms(("-", left, right)):
                negated = self.combined((-1, form))
                if sign == "!=":
                    yield [*case, (negated, True)]
                yield [*case, (form, sign in ("<", "!=")), *[(negated, False)] * (sign == "==")]

    def forms(self, tree: Tree) -> Iterator[tuple[Form, Case]]:
        """The linear forms that an expression takes, each with where it does."""
        if not isinstance(tree, tuple):
            yield {tree: Fraction(1)} if isinstance(tree, str) else {ONE: Fraction(str(tree))}, []
        elif tree[0] == "square":
            yield {tree: Fraction(1)}, []
        elif tree[0] == "abs":
            for form, case in self.forms(tree[1]):
                negated = self.combined((-1, form))
                yield form, [*case, (negated, False)]
                yield negated, [*case, (form, False)]
        else:
            for left, one in self.forms(tree[1]):
                for right, other in self.forms(tree[2]):
                    yield self.applied(tree, left, right), one + other

    def applied(self, tree: tuple, left: Form, right: Form) -> Form:
        sign = tree[0]
        if sign in "+-":
            return self.combined((1, left), (1 if sign == "+" else -1, right))
        if right.keys() == {ONE} and right[ONE]:
            return self.combined((right[ONE] if sign == "*" else 1 / right[ONE], left))
        if left.keys() == {ONE} and sign == "*":
            return self.combined((left[ONE], right))
        return self.combined((1, {tree: Fraction(1)}))

    def is_feasible(self, case: Case) -> bool:
        """Returns whether the inequalities can all hold, by Fourier-Motzkin elimination."""
        for unknown in dict.fromkeys(each for form, _ in case for each in form if each != ONE):
            above, below = (
                [each for each in case if side * each[0].get(unknown, 0) > 0] for side in (1, -1)
            )
            case = [each for each in case if not each[0].get(unknown)] + [
                (self.combined((-other[unknown], one), (one[unknown], other)), strict or also)
                for (one, strict), (other, also) in itertools.product(above, below)
            ]
        return all(
            form.get(ONE, 0) < 0 if strict else form.get(ONE, 0) <= 0 for form, strict in case
        )
