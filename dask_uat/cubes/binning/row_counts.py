"""How many rows were used, and how many were dropped for each reason."""

from dataclasses import astuple, dataclass

import numpy as np

from dask_uat.samples import Block


@dataclass(frozen=True)
class Tally:
    """Rows by status, in the order of the codes in ``row_status``."""

    usable: int = 0
    weightless: int = 0
    outside: int = 0
    missing: int = 0
    #: None if the samples had no ``where``.
    filtered: int | None = None

    @classmethod
    def of(cls, status: np.ndarray, block: Block) -> "Tally":
        """The block's rows, and those that its reader passed over."""
        tally = cls(usable=len(status))
        if np.count_nonzero(status):
            counts = [int(np.count_nonzero(status == code)) for code in range(5)]
            tally = cls(counts[0], counts[1], counts[2], counts[3], counts[4] or None)
        if block.unread is None:
            return tally
        return tally + cls(outside=block.unread.outside, filtered=block.unread.filtered or None)

    def __add__(self, other: "Tally") -> "Tally":
        filtered = [int(n) for n in (self.filtered, other.filtered) if n is not None]
        return Tally(
            self.usable + other.usable,
            self.weightless + other.weightless,
            self.outside + int(other.outside),
            self.missing + other.missing,
            sum(filtered) if filtered else None,
        )

    def to_array(self) -> np.ndarray:
        return np.array([count for count in astuple(self) if count is not None])

    @classmethod
    def from_array(cls, array: np.ndarray) -> "Tally":
        return cls(*array.tolist())

    @property
    def dropped(self) -> dict[str, int]:
        filtered = {} if self.filtered is None else {"filtered": self.filtered}
        return {"missing": self.missing, "outside": self.outside, **filtered}

    def require_usable(self) -> None:
        if self.usable:
            return
        reasons = {
            "are left out by where": self.filtered or 0,
            "have a missing or infinite value": self.missing,
            "lie outside the bounds": self.outside,
            "have a weight of zero": self.weightless,
        }
        if not any(reasons.values()):
            raise ValueError("The samples are empty: there are no rows. At least 1 is needed.")
        found = " and ".join(f"{n:,} {reason}" for reason, n in reasons.items() if n)
        raise ValueError(f"No usable rows: of {sum(reasons.values()):,} samples, {found}.")
