"""Seeded samples that log each read, and die where they are told to."""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dask_uat.samples import Block, Samples, Schema
from tests.reference import noisy_waves

N_PIECES, PIECE_ROWS = 64, 100


@dataclass(frozen=True)
class Logged(Samples):
    log: Path
    #: After this many reads, a read fails; first it waits while ``log.hang`` exists.
    last_read: int = 10**9
    #: The first read of each of these pieces kills its process.
    kill_once_at: tuple = ()
    run: range = range(0)
    schema, weighted, n_pieces = Schema(2, 1), False, N_PIECES

    def part(self, run):
        return replace(self, run=run)

    def blocks(self):
        for piece in self.run:
            if len(self.reads()) >= self.last_read:
                while self.log.with_suffix(".hang").exists():
                    time.sleep(0.01)
                raise RuntimeError("the job died")
            marker = self.log.with_suffix(f".{piece}")
            if piece in self.kill_once_at and not marker.exists():
                marker.touch()
                os._exit(1)
            with self.log.open("a") as log:
                log.write(f"{piece}\n")
            X, y = noisy_waves(PIECE_ROWS, seed=piece)
            yield Block(tuple(X.T), (y,))

    def reads(self):
        return self.log.read_text().split() if self.log.exists() else []

    def count_rows(self, run):
        return len(run) * PIECE_ROWS

    def stamps(self, runs):
        return [str(run) for run in runs]

    def queries(self, input_names=None):
        return self


class FewLogged(Logged):
    n_pieces = 8


def everything(n_pieces=N_PIECES):
    X, y = zip(*(noisy_waves(PIECE_ROWS, seed) for seed in range(n_pieces)), strict=True)
    return np.concatenate(X), np.concatenate(y)
