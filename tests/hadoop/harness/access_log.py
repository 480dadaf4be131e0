"""Numbered access-log events by the million, and what has become of them in HDFS."""

import json
import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

from .cluster import USER, Cluster
from .process import PATIENCE

_START = b'{"n":'


def _rest(chance: random.Random) -> bytes:
    """All that follows an event's number."""
    fields = {
        "host": ".".join(str(chance.randrange(1, 255)) for _ in range(4)),
        "user": f"user{chance.randrange(100_000)}",
        "method": chance.choice(["GET", "GET", "GET", "POST"]),
        "path": f"/shop/items/{chance.randrange(10**6)}?session={chance.getrandbits(48):012x}",
        "code": chance.choice([200, 200, 200, 304, 404, 500]),
        "size": chance.randrange(100_000),
        "agent": f"Mozilla/5.0 (X11; Linux x86_64) Firefox/{chance.randrange(100, 140)}.0",
    }
    return b"," + json.dumps(fields, separators=(",", ":")).encode()[1:]


_RESTS = [_rest(random.Random(seed)) for seed in range(10_007)]


def event(number: int) -> bytes:
    """Compact JSON, so that parsing and formatting it gives the same bytes."""
    return b"%b%d%b" % (_START, number, _RESTS[number % len(_RESTS)])


def size(count: int) -> int:
    """The bytes of the first `count` events, each as a line."""
    return sum(len(event(number)) + 1 for number in range(count))


class Arrivals:
    """The bytes that have reached the DataNode since this was made.

    The NameNode does not know the length of a file that is open, as Flume's are.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._folder = cluster.folder / cluster.datanodes[0].name
        self._older = {block.name for block in self._blocks()}
        self._sizes: dict[str, int] = {}

    def bytes(self) -> int:
        for block in self._blocks():
            # A block moves to another folder when it is opened or closed.
            with suppress(FileNotFoundError):
                if block.name not in self._older:
                    self._sizes[block.name] = block.stat().st_size
        return sum(self._sizes.values())

    def _blocks(self) -> Iterator[Path]:
        return (path for path in self._folder.rglob("blk_*") if not path.suffix)


@dataclass(frozen=True)
class Outcome:
    lost: int
    doubled: int
    torn: int

    @property
    def is_exact(self) -> bool:
        return not (self.lost or self.doubled or self.torn)


def outcome(cluster: Cluster, folder: str, count: int) -> Outcome:
    """Compares every line that a job would read with the first `count` events."""
    seen = bytearray(count)
    whole = torn = 0
    for line in _lines(cluster, folder):
        digits = line[len(_START) : line.find(b",")]
        if digits.isdigit() and (number := int(digits)) < count and line == event(number) + b"\n":
            seen[number] = 1
            whole += 1
        else:
            torn += 1
    distinct = seen.count(1)
    return Outcome(lost=count - distinct, doubled=whole - distinct, torn=torn)


def _lines(cluster: Cluster, folder: str) -> Iterator[bytes]:
    """Streams them, since a file is larger than the heap of the cluster's client."""
    for file in cluster.hdfs.files(folder):
        if file.visible:
            url = f"http://{cluster.namenodes[0].address}/webhdfs/v1{quote(file.path)}"
            opener = build_opener(ProxyHandler({}))
            with opener.open(f"{url}?op=OPEN&user.name={USER}", timeout=PATIENCE) as reply:
                while block := reply.read(1 << 22) + reply.readline():
                    yield from block.splitlines(keepends=True)
