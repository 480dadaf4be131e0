"""HDFS as Hadoop's own client sees it, through `java/HadoopClient.java`."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from .process import LOOPBACK, PATIENCE


class HadoopError(Exception):
    """A command failed; the message is what it printed."""


@dataclass(frozen=True)
class File:
    path: str
    length: int
    owner: str
    modified_ms: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def visible(self) -> bool:
        """Whether a Hadoop job reads it."""
        return not any(part.startswith((".", "_")) for part in self.path.split("/"))


@dataclass(frozen=True)
class Hdfs:
    """Acts as the superuser."""

    port: int

    def run(self, *command: str) -> bytes:
        """Runs `fs`, `dfsadmin`, `haadmin`, `routeradmin` or `ec` with the arguments of `hdfs`."""
        with closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE)) as server:
            server.request("POST", "/", json.dumps(command))
            reply = server.getresponse()
            output = reply.read()
        if reply.status != 200:
            raise HadoopError(f"{command}: {output.decode(errors='replace')[:2000]}")
        return output

    def mkdir(self, folder: str, mode: str = "777") -> None:
        self.run("fs", "-mkdir", "-p", folder)
        self.run("fs", "-chmod", mode, folder)

    def files(self, folder: str) -> list[File]:
        """Every file at any depth, hidden ones too."""
        return [File(**fields) for fields in json.loads(self.run("files", folder))]

    def read(self, path: str) -> bytes:
        return self.run("read", path)

    def text(self, path: str) -> bytes:
        """`hadoop fs -text`, which picks the codec by itself."""
        return self.run("fs", "-text", path)

    def contents(self, folder: str) -> dict[str, bytes]:
        """The bytes of every visible file."""
        return {file.path: self.read(file.path) for file in self.files(folder) if file.visible}

    def sequence_file(self, path: str, split_size: int) -> dict[str, Any]:
        """Its `value_class`, its `compression`, and the keys and values of each of its `splits`."""
        return dict(json.loads(self.run("sequence", path, str(split_size))))
