"""The real binary, and the conf that it runs from."""

import http.client
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from .events import Sender
from .process import LOOPBACK, PATIENCE, Process, free_port

AT_ONCE = "flush_mode immediate"

_RUNNING = "logchute is now running"


def webhdfs(
    cluster: str,
    path: str,
    settings: str = "",
    *,
    buffer: str = AT_ONCE,
    keys: str = "time",
    format: str = "@type json",
    pattern: str = "app.**",
) -> str:
    """A `<match>` that retries quickly. `cluster` and `settings` are lines to put in it."""
    return f"""
        <match {pattern}>
          @type webhdfs
          {cluster}
          path {path}
          {settings}
          <format>
            {format}
          </format>
          <buffer {keys}>
            {buffer}
            retry_wait 0.2
            retry_max_interval 1
          </buffer>
        </match>
    """


class Collector(Process):
    """Has a forward source on `port`, with the lines of `source` in it, and a monitoring port."""

    def __init__(
        self,
        folder: Path,
        outputs: str,
        *,
        source: str = "",
        env: Mapping[str, str] | None = None,
        arguments: Sequence[str] = (),
    ) -> None:
        folder.mkdir(parents=True)
        self.state_dir = folder / "state"
        self.conf_path = folder / "td-agent.conf"
        self.port = free_port()
        self._monitor_port = free_port()
        self._source = source
        self.configure(outputs)
        command = [os.environ["LOGCHUTE"], "-c", str(self.conf_path), *arguments]
        super().__init__(command, folder / "logchute.log", env)

    def configure(self, outputs: str) -> None:
        """Writes the conf that the next start reads."""
        self.conf_path.write_text(f"""
            <system>
              root_dir {self.state_dir}
            </system>
            <source>
              @type forward
              bind {LOOPBACK}
              port {self.port}
              {self._source}
            </source>
            <source>
              @type monitor_agent
              bind {LOOPBACK}
              port {self._monitor_port}
            </source>
            <label @FLUENT_LOG>
            </label>
            {outputs}
        """)

    def start(self) -> None:
        starts = self.log.count(_RUNNING)
        super().start()
        self.wait_for("readiness", lambda: self.log.count(_RUNNING) > starts)

    def crash(self) -> None:
        """`kill -9`, and a new start."""
        self.kill()
        self.start()

    def sender(self, name: str = "app") -> Sender:
        return Sender(self.port, name)

    @property
    def monitor_address(self) -> str:
        return f"{LOOPBACK}:{self._monitor_port}"

    def get(self, route: str) -> str:
        """A page of the monitoring port."""
        server = http.client.HTTPConnection(LOOPBACK, self._monitor_port, timeout=PATIENCE)
        with closing(server):
            server.request("GET", route)
            return server.getresponse().read().decode()

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.get("/status.json")))

    def notices(self) -> list[str]:
        """Their kinds."""
        return [notice["kind"] for notice in self.status()["notices"]]

    def metric(self, name: str) -> int:
        """The sum of `logchute_NAME` over its labels."""
        values = re.findall(rf"^logchute_{name}(?:{{.*}})? (\S+)$", self.get("/metrics"), re.M)
        assert values, f"there is no metric {name}"
        return round(sum(map(float, values)))

    def events(self, fate: str) -> int:
        """How many were `received`, `written`, `resent` and so on since the process started."""
        return self.metric(f"output_{fate}_events_total")

    def waiting(self) -> int:
        """The events in the buffer."""
        return self.metric("buffer_waiting_events")

    def drain(self, patience: float = PATIENCE) -> None:
        """Waits until the collector holds nothing that it could still write."""
        self.wait_for("an empty buffer", lambda: self.waiting() == 0, patience)

    def wait_for_writes(self, count: int) -> None:
        """Waits until this many more batches are confirmed."""
        goal = self.metric("output_writes_total") + count
        self.wait_for(f"{count} more writes", lambda: self.metric("output_writes_total") >= goal)

    def complaints(self) -> list[str]:
        """The warnings and errors since the last start, but for those a busy machine causes."""
        lines = self.log.rpartition(_RUNNING)[2].splitlines()
        return [
            text for text in lines if re.search(r"\[(warn|error)\]: (?!a write was slow)", text)
        ]
