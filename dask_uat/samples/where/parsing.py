"""Read the text of a ``where``. Nothing in it is ever run.

Python's own parser would not do: it has no backticks, and a column may be called ``class``.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from dask_uat.samples.where.conditions import Condition, Joined, Test, Where
from dask_uat.samples.where.values import OPERATORS, Constant

#: Room for a list of some thousands of values, while a pasted file is refused at once.
MAX_LENGTH = 100_000
#: Far more than anyone writes, and far less than Python's stack holds.
MAX_DEPTH = 50
_DATE_PARTS = ("year", "month", "dayofyear", "hour")

_TOKEN = re.compile(
    r"""(?P<number>[-+]?\s?(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?(?!\w))
    |(?P<text>'(?:[^']|'')*'|"(?:[^"]|"")*")
    |(?P<name>`(?:[^`]|``)+`|\w+(?:/\w+)*)
    |(?P<sign>[=!<>]=|<>|\S)""",
    re.VERBOSE,
)
_KEYWORDS = ("and", "or", "not", "in", "true", "false")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_CLOSERS = {"(": ")", "[": "]"}
_ADVICE = {
    "=": "Write == to compare.",
    "<>": "Write != for 'not equal'.",
    **dict.fromkeys("&|~!", "Join tests with the words and, or and not."),
    **dict.fromkeys("'\"`", "That quote is never closed."),
    **dict.fromkeys("+-*/%^", "There is no arithmetic. A date goes in quotes, as '2024-01-31'."),
}


class _Token(NamedTuple):
    kind: str
    text: str


class _Name(NamedTuple):
    name: str


_END = _Token("end", "")


def parse_where(text: str, hint: Callable[[], str] = str) -> Where:
    """``hint`` gives a last sentence for a refusal, such as the source's columns."""
    if not isinstance(text, str):
        raise TypeError(f"where must be text, such as 'classification == 2', not {text!r:.80}.")
    if len(text) > MAX_LENGTH:
        raise ValueError(
            f"where has {len(text):,} characters, but the limit is {MAX_LENGTH:,}. Shorten it."
        )
    tokens = [_token(found) for found in _TOKEN.finditer(text)]
    try:
        condition = _Parser(tokens).whole()
    except ValueError as error:
        raise ValueError(f"Cannot use where={text[:200]!r}: {error} {hint()}".strip()) from None
    return Where(" ".join(token.text for token in tokens), condition)


def _token(found: re.Match[str]) -> _Token:
    if found[0].lower() in _KEYWORDS:
        return _Token("sign", found[0].lower())
    return _Token(str(found.lastgroup), found[0].strip())


class _Parser:
    """A method for each level of the grammar, from the loosest to the tightest."""

    def __init__(self, tokens: list[_Token]) -> None:
        self._left = [_END, *reversed(tokens)]

    def whole(self) -> Condition:
        condition = self._either(0)
        if self._left[-1] != _END:
            raise self._unexpected("'and', 'or' or the end")
        return condition

    def _either(self, depth: int) -> Condition:
        return self._joined("or", lambda: self._joined("and", lambda: self._factor(depth)))

    def _joined(self, word: str, part: Callable[[], Condition]) -> Condition:
        parts = [part()]
        while self._take(word):
            parts.append(part())
        return Joined(word, tuple(parts)) if len(parts) > 1 else parts[0]

    def _factor(self, depth: int) -> Condition:
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep. Use fewer brackets.")
        if self._take("not"):
            return self._factor(depth + 1).negated()
        if not self._take("("):
            return self._comparison()
        condition = self._either(depth + 1)
        self._expect(")")
        return condition

    def _comparison(self) -> Condition:
        left = self._operand()
        if word := self._take("in", "not"):
            if word == "not":
                self._expect("in")
            return Test(_column(left), "in" if word == "in" else "not in", self._list())
        tests = []
        while operator := self._take(*OPERATORS):
            right = self._operand()
            tests.append(_test(left, operator, right))
            left = right
        # A flag stands alone, as in "not synthetic".
        return Joined("and", tuple(tests)) if tests else Test(_column(left), "!=", (0,))

    def _list(self) -> tuple[Constant, ...]:
        opener = self._take(*_CLOSERS)
        if opener is None:
            raise self._unexpected("a list such as (2, 9)")
        constants = [self._constant()]
        while self._take(",") and self._left[-1].text != _CLOSERS[opener]:
            constants.append(self._constant())
        self._expect(_CLOSERS[opener])
        return tuple(constants)

    def _operand(self) -> _Name | Constant:
        if self._left[-1].kind != "name":
            return self._constant("a column or a value")
        name = _unquoted(self._left.pop().text)
        while self._take("."):
            attribute = self._left[-1].text
            if attribute not in _DATE_PARTS:
                raise ValueError(
                    f"{name}.{attribute} is an attribute, and only the parts of a date are allowed "
                    f"({', '.join(_DATE_PARTS)}). A name with a dot in it goes in backticks."
                )
            name += f".{self._left.pop().text}"
        if self._take("("):
            raise ValueError(
                f"{name}(...) is a call, but it can only compare columns and values. A name with "
                "brackets in it goes in backticks."
            )
        return _Name(name)

    def _constant(self, wanted: str = "a number, or text in quotes,") -> Constant:
        if word := self._take("true", "false"):
            return int(word == "true")
        if self._left[-1].kind == "text":
            return _unquoted(self._left.pop().text)
        if self._left[-1].kind != "number":
            raise self._unexpected(wanted)
        number = Decimal("".join(self._left.pop().text.split()))
        # A whole number stays exact, since a float cannot tell large identifiers apart.
        is_whole = number.adjusted() < 20 and number == number.to_integral_value()
        return int(number) if is_whole else float(number)

    def _take(self, *signs: str) -> str | None:
        kind, text = self._left[-1]
        return self._left.pop().text if kind == "sign" and text in signs else None

    def _expect(self, sign: str) -> None:
        if not self._take(sign):
            raise self._unexpected(repr(sign))

    def _unexpected(self, wanted: str) -> ValueError:
        text = self._left[-1].text
        found = f"has {text[:80]!r}" if text else "ends"
        usual = "Text goes in quotes, and a name with spaces or signs in `backticks`."
        advice = _ADVICE.get(text) or _ADVICE.get(text[:1], usual)
        return ValueError(f"it {found} where {wanted} should be. {advice}")


def _test(left: _Name | Constant, operator: str, right: _Name | Constant) -> Test:
    if not isinstance(left, _Name):
        left, operator, right = right, _MIRRORED.get(operator, operator), left
    if isinstance(right, _Name):
        return Test(_column(left), operator, other=right.name)
    return Test(_column(left), operator, (right,))


def _column(operand: _Name | Constant) -> str:
    if not isinstance(operand, _Name):
        raise ValueError(
            f"{operand!r:.80} is a value, but each test needs a column, as in x == 2 or "
            "x in (2, 9). A name with spaces or signs goes in `backticks`, not in quotes."
        )
    return operand.name


def _unquoted(text: str) -> str:
    """A quote inside quotes is written twice."""
    quote = text[0]
    return text[1:-1].replace(2 * quote, quote) if quote in "'\"`" else text
