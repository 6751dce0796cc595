"""A parsed ``where``: its types, the rows that it keeps, and the ranges that it rules out.

Rows with a missing value are left out first. So every test is true or false, and ``not`` can be
folded into the tests below it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal

import numpy as np

from dask_uat.samples.where.values import Constant, comparable, compare, date_seconds, is_among

Kind = Literal["number", "date", "text"]
Kinds = Mapping[str, Kind | None]
Columns = Mapping[str, Any]

_OPPOSITES = {"==": "!=", "<": ">=", ">": "<=", "in": "not in", "and": "or"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_HOLDS = {"number": "numbers", "date": "dates", "text": "text"}
_EXAMPLES = {"number": "2.5, with no quotes", "date": "'2024-01-31'", "text": "'north', in quotes"}


@dataclass(frozen=True)
class Test:
    """A column against one constant, a list of them, or the column ``other``."""

    name: str
    operator: str
    constants: tuple[Constant, ...] = ()
    other: str | None = None

    def negated(self) -> "Test":
        return replace(self, operator=_OPPOSITES[self.operator])

    def tests(self) -> Iterator["Test"]:
        yield self

    def typed(self, kinds: Kinds) -> "Test":
        kind, other = kinds[self.name], kinds[self.other or self.name]
        if kind is None or other is None:
            return self
        if other != kind:
            raise ValueError(
                f"where compares {self.name!r}, which holds {_HOLDS[kind]}, with {self.other!r}, "
                f"which holds {_HOLDS[other]}. Compare columns of one kind."
            )
        return replace(self, constants=tuple(self._fit(each, kind) for each in self.constants))

    def _fit(self, constant: Constant, kind: Kind) -> Constant:
        if kind != "date" and isinstance(constant, str) == (kind == "text"):
            return constant
        seconds = date_seconds(constant) if kind == "date" and isinstance(constant, str) else None
        if seconds is None:
            raise ValueError(
                f"where compares {self.name!r}, which holds {_HOLDS[kind]}, with "
                f"{constant!r:.80}. Write a value such as {_EXAMPLES[kind]}."
            )
        return seconds

    def holds(self, columns: Columns) -> np.ndarray:
        values = columns[self.name]
        if self.operator in ("in", "not in"):
            return is_among(values, self.constants) == (self.operator == "in")
        other = self.constants[0] if self.other is None else columns[self.other]
        return compare(values, self.operator, other)

    def may_hold(self, ranges: Columns) -> bool:
        if self.name not in ranges or (self.other or self.name) not in ranges:
            return True
        ends = ranges[self.name]
        others = self.constants if self.other is None else [ranges[self.other][::-1]]
        if self.operator in ("==", "in"):
            return any(compare(ends, "<=", o)[0] and compare(ends, ">=", o)[1] for o in others)
        if self.operator in ("!=", "not in"):
            return not any(compare(ends, "==", other).all() for other in others)
        return bool(compare(ends, self.operator, others[0]).any())


@dataclass(frozen=True)
class Joined:
    operator: str
    parts: tuple["Condition", ...]

    def negated(self) -> "Joined":
        return Joined(_OPPOSITES[self.operator], tuple(part.negated() for part in self.parts))

    def tests(self) -> Iterator[Test]:
        for part in self.parts:
            yield from part.tests()

    def typed(self, kinds: Kinds) -> "Joined":
        return Joined(self.operator, tuple(part.typed(kinds) for part in self.parts))

    def holds(self, columns: Columns) -> np.ndarray:
        join = np.logical_and if self.operator == "and" else np.logical_or
        return reduce(join, (part.holds(columns) for part in self.parts))

    def may_hold(self, ranges: Columns) -> bool:
        join = all if self.operator == "and" else any
        return join(part.may_hold(ranges) for part in self.parts)


Condition = Test | Joined


@dataclass(frozen=True, repr=False)
class Where:
    #: What the user typed, with single spaces between its words.
    text: str
    condition: Condition

    def __repr__(self) -> str:
        # Checkpoints are stamped with this.
        return f"Where({self.text!r})"

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that it needs, as they were typed. ``time.month`` is one name."""
        pairs = ((test.name, test.other or test.name) for test in self.condition.tests())
        return tuple(dict.fromkeys(name for pair in pairs for name in pair))

    @property
    def text_names(self) -> frozenset[str]:
        """Those compared with something in quotes, for a format that does not declare types."""
        tests = self.condition.tests()
        return frozenset(t.name for t in tests if any(isinstance(c, str) for c in t.constants))

    def typed(self, kinds: Kinds) -> "Where":
        """Check it against the columns' kinds, and read its dates. None is a column of no values.

        Booleans are numbers, and so are durations, in seconds. Evaluate only what this returns.
        """
        return Where(self.text, self.condition.typed(kinds))

    def holds(self, columns: Columns) -> np.ndarray:
        """True for each row to keep. Columns are NumPy arrays, masked or not, or Arrow text."""
        pairs = {name: comparable(columns[name]) for name in self.names}
        known = reduce(np.logical_and, (known for _, known in pairs.values()))
        if not known.any():
            return known
        return known & self.condition.holds({name: pair[0] for name, pair in pairs.items()})

    def may_hold(self, ranges: Columns) -> bool:
        """False only if no row can be kept, given some columns as their least and greatest."""
        pairs = {name: comparable(ranges[name]) for name in self.names if name in ranges}
        return self.condition.may_hold({n: ends for n, (ends, ok) in pairs.items() if ok.all()})
