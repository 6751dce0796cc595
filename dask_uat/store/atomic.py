"""The one way that anything is written: built aside, and moved into place when it is whole."""

import errno
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dask_uat.store.location import Location
from dask_uat.store.owners import is_abandoned, new_tag
from dask_uat.store.swap import move_into_place

DRAFT_SUFFIX = ".partial"
CLAIM_PREFIX = ".writing-"
_SCRATCH_PREFIX = ".dask-uat-partial-"


def put(location: Location, content: bytes) -> None:
    """Write one file. A reader sees the earlier contents or these, whenever this process dies."""
    if not location.is_local:
        # An object store shows an object only once it is whole.
        _with_parents(location, lambda: location.filesystem.pipe_file(location.path, content))
        return
    draft = Path(f"{location.path}.{secrets.token_hex(6)}{DRAFT_SUFFIX}")
    try:
        _with_parents(location, lambda: draft.write_bytes(content))
        move_into_place(draft, Path(location.path))
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise


@contextmanager
def drafted(location: Location, check: Callable[[], None]) -> Iterator[Path]:
    """A local path at which to build a file or folder. Its parent is scratch space.

    ``check`` raises if the place is taken. It runs last, since the work may take hours.
    """
    require_bucket(location)
    # Beside a local output, because a rename cannot cross file systems.
    beside = location if location.is_local else Location.of(Path(tempfile.gettempdir(), "upload"))
    with scratch_beside(beside) as folder:
        draft = Path(folder.path, f"draft{Path(location.path).suffix.lower()}")
        yield draft
        check()
        if location.is_local:
            move_into_place(draft, Path(location.resolved().path))
        elif draft.is_file():
            _upload(draft, location)
        else:
            _upload_folder(draft, location)


@contextmanager
def scratch_beside(location: Location) -> Iterator[Location]:
    """A temporary folder on the same storage, which every worker that sees ``location`` sees."""
    parent = location.resolved().parent
    folder = parent / f"{_SCRATCH_PREFIX}{new_tag()}"
    try:
        # Listing a prefix of an object store can take minutes, so only a disk is tidied.
        if location.is_local:
            _make_scratch(parent, folder)
        yield folder
    finally:
        with suppress(OSError):
            folder.remove()


@contextmanager
def claimed(folder: Location, label: str = "") -> Iterator[Location]:
    """A file that shows other writers, while the block runs, that this one is at work there."""
    claim = folder / f"{CLAIM_PREFIX}{label}.{new_tag()}"
    try:
        # It is empty, so it needs no draft.
        _with_parents(claim, lambda: folder.filesystem.pipe_file(claim.path, b""))
        yield claim
    finally:
        with suppress(OSError):
            claim.remove()


def live_claims(folder: Location) -> list[str]:
    """The label of each writer that is at work in a folder. Dead writers' claims are deleted."""
    labels = []
    for entry in folder.entries():
        if entry.startswith(CLAIM_PREFIX):
            label, _, tag = entry.removeprefix(CLAIM_PREFIX).rpartition(".")
            if is_abandoned(tag):
                (folder / entry).remove()
            else:
                labels.append(label)
    return labels


def require_bucket(location: Location) -> None:
    """Refuse a URL whose bucket is not there. Asked to make folders, s3fs would create it."""
    bucket, _, inside = location.path.partition("/")
    if not bucket or location.is_local:
        return
    try:
        location.filesystem.info(bucket)
    except PermissionError:
        pass  # A key may be allowed one prefix, and no look at the bucket itself.
    except FileNotFoundError:
        # Older releases of s3fs say the same of an empty bucket.
        if (inside or location.filesystem.async_impl) and not location.filesystem.exists(bucket):
            raise FileNotFoundError(
                errno.ENOENT, f"The bucket {bucket} does not exist. Check the URL, or create it"
            ) from None


def _with_parents(location: Location, write: Callable[[], object]) -> None:
    try:
        write()
    except FileNotFoundError:
        require_bucket(location)
        location.filesystem.makedirs(location.parent.path, exist_ok=True)
        write()


def _make_scratch(parent: Location, folder: Location) -> None:
    try:
        os.makedirs(parent.path, exist_ok=True)
        for entry in parent.entries():
            if entry.startswith(_SCRATCH_PREFIX) and is_abandoned(entry[len(_SCRATCH_PREFIX) :]):
                (parent / entry).remove()
        os.mkdir(folder.path, 0o700)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write in {parent.path}: {error.strerror}.") from error


def _upload(file: Path, location: Location) -> None:
    _with_parents(location, lambda: location.filesystem.put_file(str(file), location.path))


def _upload_folder(draft: Path, location: Location) -> None:
    files = [file.relative_to(draft) for file in draft.rglob("*") if file.is_file()]
    with claimed(location):
        # Claims are looked at first: a rival that has finished since then has left its files.
        if len(live_claims(location)) > 1 or len(location.entries()) > 1:
            raise FileExistsError(f"Another process is writing {location.name}. Try again later.")
        try:
            # The root's metadata goes last, so that half an upload does not open as a store.
            for file in sorted(files, key=lambda file: len(file.parts), reverse=True):
                _upload(draft / file, location / file.as_posix())
        except BaseException:
            with suppress(OSError):
                location.remove()
            raise
