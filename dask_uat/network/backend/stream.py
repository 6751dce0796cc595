"""The names of the random matrices. Their numbers are part of the stored format."""

from dataclasses import dataclass
from enum import IntEnum

#: The radius is at most sqrt(-2 ln 2^-33), which is 6.764.
LARGEST_NORMAL = 6.77
#: A counter holds the column's group of four in 32 bits.
MAX_COLUMNS = 2**34


class Matrix(IntEnum):
    """Which of a seed's independent matrices a stream is."""

    CODES = 0
    FIRST_LAYER = 1
    #: The transposes of B2 and Π, so that a neuron that never fires is a row to skip.
    DENSE_SECOND_LAYER = 2
    DENSE_PROJECTION = 3
    #: G and G′ of the projected method.
    SECOND_LAYER = 4
    PROJECTION = 5
    #: The baseline's last layer; its hidden layers count up from ``BASELINE_LAYER``.
    BASELINE_PROJECTION = 6
    #: The weights of the experts' features, a layer after another.
    EXPERTS = 7
    BASELINE_LAYER = 256


@dataclass(frozen=True)
class Stream:
    """An endless matrix of standard normals: an entry depends on these, its row and its column."""

    seed: int
    matrix: int

    @property
    def words(self) -> tuple[int, int, int]:
        """The two words of Philox's key, and the last word of its counter."""
        return self.seed & 0xFFFFFFFF, self.seed >> 32, int(self.matrix)
