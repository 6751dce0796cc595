"""Tags for work in progress, by which a later writer tells what a killed one left."""

import os
import re
import secrets
import socket
import time
import zlib

_TAG = re.compile(r"([0-9a-f]{8})-(\d{1,9})-(\d+)-[0-9a-f]+")
#: Another machine's process cannot be asked, so its work is kept for longer than any save takes.
_LONGEST_WRITE_SECONDS = 7 * 24 * 3600


def new_tag() -> str:
    """This machine, this process and the time, in a name that no other writer has."""
    return f"{_machine()}-{os.getpid()}-{int(time.time())}-{secrets.token_hex(4)}"


def is_abandoned(tag: str) -> bool:
    import psutil

    if (match := _TAG.fullmatch(tag)) is None:
        return False
    if match[1] == _machine() and not psutil.pid_exists(int(match[2])):
        return True
    return time.time() - int(match[3]) > _LONGEST_WRITE_SECONDS


def _machine() -> str:
    # Containers may share a host's name and still number their processes apart.
    namespace = "/proc/self/ns/pid"
    numbering = os.stat(namespace).st_ino if os.path.exists(namespace) else 0
    return f"{zlib.crc32(f'{socket.gethostname()} {numbering}'.encode()):08x}"
