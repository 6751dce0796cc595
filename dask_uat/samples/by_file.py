"""``group="file"``: each file is a group, unless the files have a column of that name."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, cast

import numpy as np

from dask_uat.samples.base import Block, Labels, Part
from dask_uat.samples.opened import ChainedPart, OpenedSamples
from dask_uat.samples.request import Request
from dask_uat.samples.selection import Source, fold

FILE = "file"


def names_files(group: Any, source: Any, first: Source) -> bool:
    paths = source if isinstance(source, list | tuple) else [source]
    is_file = isinstance(paths[0], str | os.PathLike)
    return is_file and isinstance(group, str) and fold(group) == FILE and not first.has(group)


@dataclass(frozen=True)
class _NamedPart:
    part: Part
    name: str

    def blocks(self) -> Iterator[Block]:
        for block in self.part.blocks():
            yield replace(block, group=Labels(np.zeros(len(block), np.int32), [self.name]))


class GroupedByFile(OpenedSamples):
    def __init__(self, label: str, sources: Sequence[Source], request: Request) -> None:
        super().__init__(label, sources, request)
        self.schema = replace(self.schema, group_name=FILE)
        self._names = _short_names([each.label for each in sources])

    def part(self, run: range) -> Part:
        parts = ((self._members[n].part(own), self._names[n]) for n, own in self._split(run))
        return ChainedPart([_NamedPart(cast(Part, part), name) for part, name in parts])


def _short_names(labels: Sequence[str]) -> list[str]:
    """Without the folders that all share."""
    paths = [label.replace(os.sep, "/").rstrip("/").split("/") for label in labels]
    folders = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))
    return ["/".join(path[shared:]) for path in paths]
