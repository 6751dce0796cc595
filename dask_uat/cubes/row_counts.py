"""How many rows were used, and how many were dropped for each reason."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tally:
    """Rows by status, in the order of the codes in ``row_status``."""

    usable: int = 0
    weightless: int = 0
    outside: int = 0
    missing: int = 0

    @classmethod
    def of(cls, status: np.ndarray) -> "Tally":
        if not np.count_nonzero(status):
            return cls(usable=len(status))
        return cls(*(int(np.count_nonzero(status == code)) for code in range(4)))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.usable + other.usable,
            self.weightless + other.weightless,
            self.outside + other.outside,
            self.missing + other.missing,
        )

    @property
    def dropped(self) -> dict[str, int]:
        return {"missing": self.missing, "outside": self.outside}

    def require_usable(self) -> None:
        if self.usable:
            return
        reasons = {
            "have a missing or infinite value": self.missing,
            "lie outside the bounds": self.outside,
            "have a weight of zero": self.weightless,
        }
        if not any(reasons.values()):
            raise ValueError("The samples are empty: there are no rows. At least 1 is needed.")
        found = " and ".join(f"{n:,} {reason}" for reason, n in reasons.items() if n)
        raise ValueError(f"No usable rows: of {sum(reasons.values()):,} samples, {found}.")
