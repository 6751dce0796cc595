"""What a caller says of a text file, in place of the guess."""

import numbers
from dataclasses import dataclass, fields

#: The separators that are hard to type, or that pandas' users spell as a pattern.
_SPELLINGS = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "\\s+": " "}
_SPELLINGS |= {"comma": ",", "semicolon": ";"}
REMEDY = (
    "If the file's layout was guessed wrongly, give separator, decimal or header_line "
    "(--separator, --decimal or --header-line in a command)."
)


@dataclass(frozen=True)
class Dialect:
    """What is None is guessed."""

    #: A space stands for any run of spaces and tabs.
    separator: str | None = None
    decimal: str | None = None
    #: Lines count from 1, and 0 means that there is no header.
    header_line: int | None = None

    @classmethod
    def checked(
        cls, separator: str | None, decimal: str | None, header_line: int | None
    ) -> "Dialect":
        if isinstance(separator, str):
            separator = _SPELLINGS.get(separator.lower(), separator)
        if separator is not None and not _can_separate(separator):
            raise ValueError(
                f"separator is {separator!r:.40}, but it must be one ASCII character that is no "
                "part of a number, such as ';', or else 'tab' or 'space'."
            )
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal is {decimal!r:.40}, but it must be '.' or ','.")
        is_count = isinstance(header_line, numbers.Integral) and not isinstance(header_line, bool)
        if header_line is not None and not (is_count and header_line >= 0):
            raise ValueError(
                f"header_line is {header_line!r:.40}, but it must be a line's number, counted "
                "from 1, or 0 if there is no header."
            )
        return cls(separator, decimal, None if header_line is None else int(header_line))

    @property
    def given(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) is not None]


def _can_separate(mark: object) -> bool:
    is_one = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
    return is_one and not str(mark).isalnum() and str(mark) not in '"\r\n\0+-.'
