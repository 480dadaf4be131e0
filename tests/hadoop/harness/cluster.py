"""A real Hadoop cluster on loopback, with each daemon in a process of its own."""

import getpass
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.sax.saxutils import escape

from .hdfs import HadoopError, Hdfs
from .process import LOOPBACK, Process, free_port
from .proxy import Proxy

NAMESERVICE = "logs"
USER = "collector"
# A DataNode renews its leases every half RPC timeout, which must be well inside their limit.
RPC_TIMEOUT_SECONDS = 10
LEASE_SECONDS = 12
PAGE_ENTRIES = 20

Settings = Mapping[str, object]

JVM_OPTIONS = [
    "-Xmx384m",
    # Java 8 has no `--add-opens`.
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-Djava.net.preferIPv4Stack=true",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
]

# Nothing here changes what a call does, only how long the cluster takes to notice things.
_QUICK: Settings = {
    "dfs.heartbeat.interval": 1,
    "dfs.namenode.lease-recheck-interval-ms": 500,
    "dfs.namenode.redundancy.interval.seconds": 1,
    "dfs.namenode.safemode.extension": 0,
    # A restarted standby cannot account for appended blocks until the edit log is rolled.
    "dfs.namenode.safemode.threshold-pct": 0,
    "dfs.namenode.fs-limits.min-block-size": 0,
    "dfs.namenode.redundancy.considerLoad": False,
    "dfs.ha.tail-edits.period": 1,
    "dfs.ha.log-roll.period": 5,
    "dfs.ha.standby.checkpoints": False,
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 25,
    "dfs.client.block.write.locateFollowingBlock.retries": 12,
    "dfs.client.failover.sleep.base.millis": 100,
    "dfs.client.failover.sleep.max.millis": 1000,
    "dfs.client.failover.max.attempts": 60,
    "dfs.datanode.scan.period.hours": -1,
    "ipc.client.rpc-timeout.ms": RPC_TIMEOUT_SECONDS * 1000,
    "ipc.client.connect.retry.interval": 300,
}


def _hadoop() -> Path:
    return Path(os.environ["LOGCHUTE_TEST_HADOOP"])


def has_httpfs() -> bool:
    """The jars of Hadoop 2 have none."""
    return "httpfs" in (_hadoop() / "classpath").read_text()


@dataclass(frozen=True)
class Addresses:
    """All that a test needs of a cluster whose daemons it leaves alone."""

    namenodes: list[str]
    httpfs: str
    hdfs: Hdfs

    @property
    def conf(self) -> str:
        """The lines of a `<match>` that name the cluster."""
        return f"namenode {','.join(self.namenodes)}\nusername {USER}"

    @property
    def httpfs_conf(self) -> str:
        return f"namenode {self.httpfs}\nhttpfs true\nusername {USER}"

    def through(self, proxy: Proxy) -> "Addresses":
        """The same cluster, seen through the proxy."""
        namenodes = [proxy.front(namenode) for namenode in self.namenodes]
        return Addresses(namenodes, self.httpfs and proxy.front(self.httpfs), self.hdfs)


class Daemon(Process):
    """A JVM that serves HTTP on `port`."""

    def __init__(self, folder: Path, name: str, port: int, arguments: list[str]) -> None:
        hadoop, java = _hadoop(), os.environ.get("LOGCHUTE_TEST_JAVA", "java")
        jars = (hadoop / "classpath").read_text()
        super().__init__(
            [java, *JVM_OPTIONS, f"-Djava.io.tmpdir={folder}", *arguments],
            folder / f"{name}.log",
            {"CLASSPATH": f"{folder / 'conf'}:{hadoop / 'classes'}:{jars}"},
        )
        self.name = name
        self.port = port

    @property
    def address(self) -> str:
        return f"localhost:{self.port}"


class Cluster:
    """Runs inside a `with` block. More than one NameNode means HA, with the first one active."""

    scheme = "http"

    def __init__(
        self,
        folder: Path,
        namenodes: int = 1,
        datanodes: int = 1,
        httpfs: bool = False,
        settings: Settings | None = None,
    ) -> None:
        self.folder = folder
        self.conf_dir = folder / "conf"
        self.conf_dir.mkdir(parents=True)
        self.active = 0
        self.settings: dict[str, object] = {
            **_QUICK,
            "fs.defaultFS": f"hdfs://{NAMESERVICE}",
            "hadoop.tmp.dir": folder,
            "dfs.nameservices": NAMESERVICE,
            "dfs.replication": datanodes,
            "dfs.ls.limit": PAGE_ENTRIES,
            "dfs.datanode.hostname": "localhost",
            f"hadoop.proxyuser.{getpass.getuser()}.hosts": "*",
            f"hadoop.proxyuser.{getpass.getuser()}.groups": "*",
            # Spares a shell command per user.
            "hadoop.user.group.static.mapping.overrides": f"{USER}={USER};dr.who=",
        }
        self.rpc_addresses: dict[str, str] = {}
        self.namenodes = self._namenodes(namenodes)
        self.datanodes = [self._datanode(index) for index in range(datanodes)]
        self.gateways = [self._httpfs()] if httpfs and has_httpfs() else []
        self._others: list[Daemon] = []
        port = free_port()
        self._client = self._daemon("client", port, "HadoopClient", str(port))
        self.hdfs = Hdfs(port)
        self.settings |= settings or {}

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for daemon in (*self._daemons, self._client):
            daemon.kill()

    @property
    def addresses(self) -> Addresses:
        httpfs = self.gateways[0].address if self.gateways else ""
        return Addresses([namenode.address for namenode in self.namenodes], httpfs, self.hdfs)

    def heal(self) -> None:
        """Starts every daemon that is down, and waits until the cluster takes writes."""
        for daemon in self._daemons:
            daemon.start()
        for daemon in self._daemons:
            daemon.wait_for_port(daemon.port)
        self._activate()

    def fail_over(self, to: int) -> None:
        """Makes another NameNode active, whether or not the old one is alive."""
        if self.namenodes[self.active].running:
            self._transition(self.active, "-transitionToStandby")
        self._transition(to, "-transitionToActive", "--forceactive")
        self.active = to

    def safe_mode(self, action: str) -> None:
        """`enter` or `leave`."""
        self.hdfs.run("dfsadmin", "-safemode", action)

    @property
    def _daemons(self) -> list[Daemon]:
        return [*self.namenodes, *self.datanodes, *self.gateways, *self._others]

    def _start(self) -> None:
        for name in ("core-site.xml", "hdfs-site.xml"):
            write_site(self.conf_dir / name, self.settings)
        for daemon in (self._client, *self.datanodes, *self.gateways, *self._others):
            daemon.start()
        self._client.wait_for_port(self._client.port)
        self._format()
        self.heal()
        self.hdfs.mkdir("/")

    def _format(self) -> None:
        self.hdfs.run("format", "dfs.ha.namenode.id", "nn0")
        for namenode in self.namenodes[1:]:
            shutil.copytree(self.folder / "nn0", self.folder / namenode.name)

    def _activate(self) -> None:
        for namenode in self.namenodes:
            self._wait_until_ready(namenode, len(self.datanodes))
        if len(self.namenodes) > 1:
            self._transition(self.active, "-transitionToActive", "--forceactive")

    def _transition(self, index: int, *command: str) -> None:
        """Repeated, since the first try may use a connection from before a restart."""

        def is_done() -> bool:
            with suppress(HadoopError):
                self.hdfs.run("haadmin", *command, f"nn{index}")
                return True
            return False

        namenode = self.namenodes[index]
        try:
            namenode.wait_for(command[0], is_done)
        except ChildProcessError as error:
            # A kill while the edit log rolls leaves an empty segment. The next NameNode renames
            # that and exits.
            if "In-progress edit log file is corrupt" not in str(error):
                raise
            namenode.start()
            namenode.wait_for_port(namenode.port)
            self._wait_until_ready(namenode, sum(it.running for it in self.datanodes))
            namenode.wait_for(command[0], is_done)

    def _wait_until_ready(self, namenode: Daemon, datanodes: int) -> None:
        def is_ready() -> bool:
            with suppress(HadoopError):
                served = self.hdfs.run("serving", self.rpc_addresses[namenode.name])
                return int(served) == datanodes
            return False

        namenode.wait_for("leaving safe mode with all its DataNodes", is_ready)

    def _daemon(self, name: str, port: int, *arguments: str) -> Daemon:
        return Daemon(self.folder, name, port, [*self._jvm_options(), *arguments])

    def _jvm_options(self) -> list[str]:
        return []

    def _namenodes(self, count: int) -> list[Daemon]:
        names = [f"nn{index}" for index in range(count)]
        self.settings |= {
            f"dfs.ha.namenodes.{NAMESERVICE}": ",".join(names),
            f"dfs.client.failover.proxy.provider.{NAMESERVICE}": (
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
        }
        if count > 1:
            self.settings["dfs.namenode.shared.edits.dir"] = (self.folder / "edits").as_uri()
        return [
            self._namenode(name, f"{NAMESERVICE}.{name}", f"dfs.ha.namenode.id={name}")
            for name in names
        ]

    def _namenode(self, name: str, suffix: str, identity: str) -> Daemon:
        """`suffix` ends the names of its settings, and `identity` tells it which are its own."""
        port = free_port()
        self.rpc_addresses[name] = f"localhost:{free_port()}"
        self.settings |= {
            f"dfs.namenode.rpc-address.{suffix}": self.rpc_addresses[name],
            f"dfs.namenode.{self.scheme}-address.{suffix}": f"localhost:{port}",
            f"dfs.namenode.name.dir.{suffix}": (self.folder / name).as_uri(),
        }
        return self._daemon(
            name,
            port,
            f"-Dlease.seconds={LEASE_SECONDS}",
            "org.apache.hadoop.hdfs.server.namenode.ShortLeaseNameNode",
            f"-D{identity}",
        )

    def _datanode(self, index: int) -> Daemon:
        name, port = f"dn{index}", free_port()
        return self._daemon(
            name,
            port,
            "org.apache.hadoop.hdfs.server.datanode.DataNode",
            f"-Ddfs.datanode.data.dir={self.folder / name}",
            f"-Ddfs.datanode.address={LOOPBACK}:{free_port()}",
            f"-Ddfs.datanode.ipc.address={LOOPBACK}:{free_port()}",
            f"-Ddfs.datanode.{self.scheme}.address={LOOPBACK}:{port}",
        )

    def _httpfs(self) -> Daemon:
        port = free_port()
        (self.conf_dir / "httpfs-signature.secret").write_text("signs cookies in tests")
        site = {"httpfs.http.hostname": LOOPBACK, "httpfs.http.port": port}
        write_site(self.conf_dir / "httpfs-site.xml", site)
        return self._daemon(
            "httpfs",
            port,
            *(f"-Dhttpfs.{kind}.dir={self.folder}" for kind in ("home", "log", "temp")),
            f"-Dhttpfs.config.dir={self.conf_dir}",
            "org.apache.hadoop.fs.http.server.HttpFSServerWebServer",
        )


def write_site(path: Path, settings: Settings) -> None:
    """Writes a Hadoop configuration file."""

    def text(value: object) -> str:
        return str(value).lower() if isinstance(value, bool) else escape(str(value))

    properties = "".join(
        f"  <property><name>{name}</name><value>{text(value)}</value></property>\n"
        for name, value in settings.items()
    )
    path.write_text(f"<configuration>\n{properties}</configuration>\n")
