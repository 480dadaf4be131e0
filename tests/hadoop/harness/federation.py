"""Two subclusters behind a Router, each with a NameNode and a DataNode."""

import socket
from contextlib import suppress
from pathlib import Path

from .cluster import Addresses, Cluster, Daemon, write_site
from .hdfs import HadoopError
from .process import LOOPBACK, free_port

SUBCLUSTERS = ("ns0", "ns1")

_FEDERATION = "org.apache.hadoop.hdfs.server.federation"


class Federation(Cluster):
    """`hdfs` and `addresses` lead through the Router."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, namenodes=len(SUBCLUSTERS), datanodes=len(SUBCLUSTERS))
        # The Router names itself to DataNodes by this machine's name.
        (folder / "hosts").write_text(f"{LOOPBACK} localhost {socket.gethostname()}\n")
        port, rpc = free_port(), f"localhost:{free_port()}"
        self.router = self._daemon("router", port, f"{_FEDERATION}.router.DFSRouter")
        self._others.append(self.router)
        router: dict[str, object] = {
            "rpc-address": rpc,
            "http-address": self.router.address,
            "admin-address": f"localhost:{free_port()}",
            **{f"{server}-bind-host": LOOPBACK for server in ("rpc", "http", "admin")},
            "default.nameserviceId": SUBCLUSTERS[0],
            "monitor.namenode": ",".join(SUBCLUSTERS),
            "monitor.localnamenode.enable": False,
            "file.resolver.client.class": (
                f"{_FEDERATION}.resolver.MultipleDestinationMountTableResolver"
            ),
            "store.driver.class": f"{_FEDERATION}.store.driver.impl.StateStoreFileImpl",
            "store.driver.file.directory": folder / "state-store",
            "safemode.enable": False,
            "heartbeat.interval": 1000,
            "cache.ttl": 1000,
            "dn-report.cache-expire": "1s",
            "dn-report.time-out": "10s",
        }
        site = {f"dfs.federation.router.{name}": value for name, value in router.items()}
        write_site(self.conf_dir / "hdfs-rbf-site.xml", site)
        self.settings |= {"fs.defaultFS": f"hdfs://{rpc}", "dfs.replication": 1}

    @property
    def addresses(self) -> Addresses:
        return Addresses([self.router.address], "", self.hdfs)

    def url(self, subcluster: str, path: str) -> str:
        """A path for `hdfs` that leads past the Router."""
        return f"hdfs://{self.rpc_addresses[subcluster]}{path}"

    def mount(self, folder: str, order: str) -> None:
        """Spreads the files of a new folder over both subclusters, by HASH_ALL or RANDOM."""
        for name in SUBCLUSTERS:
            self.hdfs.mkdir(self.url(name, folder))
        last = f"{folder}/.mounted"
        self.hdfs.mkdir(self.url(SUBCLUSTERS[-1], last))
        self.hdfs.run("routeradmin", "-add", folder, ",".join(SUBCLUSTERS), folder, "-order", order)
        self.router.wait_for("the mount", lambda: self._succeeds("fs", "-test", "-d", last))

    def paths(self, folder: str) -> list[list[str]]:
        """The files that each subcluster has, whatever the Router shows."""
        listings = (self.hdfs.files(self.url(name, folder)) for name in SUBCLUSTERS)
        return [[file.path for file in files] for files in listings]

    def _succeeds(self, *command: str) -> bool:
        with suppress(HadoopError):
            self.hdfs.run(*command)
            return True
        return False

    def _jvm_options(self) -> list[str]:
        return [f"-Djdk.net.hosts.file={self.folder / 'hosts'}"]

    def _namenodes(self, count: int) -> list[Daemon]:
        self.settings["dfs.nameservices"] = ",".join(SUBCLUSTERS)
        return [self._namenode(name, name, f"dfs.nameservice.id={name}") for name in SUBCLUSTERS]

    def _datanode(self, index: int) -> Daemon:
        daemon = super()._datanode(index)
        daemon.command.append(f"-Ddfs.internal.nameservices={SUBCLUSTERS[index]}")
        return daemon

    def _format(self) -> None:
        for name in SUBCLUSTERS:
            self.hdfs.run("format", "dfs.nameservice.id", name)

    def _activate(self) -> None:
        for namenode in self.namenodes:
            self._wait_until_ready(namenode, 1)

        def serves_both() -> bool:
            with suppress(HadoopError):
                return b"Live datanodes (2)" in self.hdfs.run("dfsadmin", "-report", "-live")
            return False

        self.router.wait_for("both subclusters", serves_both)
