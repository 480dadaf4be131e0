"""A real Hive metastore on Derby, and a proxy that loses its replies."""

import json
import os
import select
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .cluster import Cluster, Daemon, Settings, write_site
from .process import LOOPBACK, free_port, wait_for
from .secure import REALM, SecureCluster

_JARS = {
    "3.1.3": "LOGCHUTE_TEST_HIVE3",
    "4.0.0": "LOGCHUTE_TEST_HIVE400",
    "4.0.1": "LOGCHUTE_TEST_HIVE4",
}


def hive(uris: str, table: str, lines: str = "") -> str:
    """A `<hive>` section."""
    return f"<hive>\nmetastore {uris}\ntable {table}\n{lines}\n</hive>"


class Metastore(Daemon):
    """Keeps its tables through `kill` and `start`. Beside a `SecureCluster` it demands Kerberos."""

    def __init__(
        self, folder: Path, cluster: Cluster, version: str = "4.0.1", core: Settings | None = None
    ) -> None:
        """`core` is added to its `core-site.xml`."""
        (folder / "conf").mkdir(parents=True)
        self._folder, self._jars, port = folder, Path(os.environ[_JARS[version]]), free_port()
        self.uri = f"thrift://localhost:{port}"
        self._options = ["--add-opens=java.base/java.net=ALL-UNNAMED"]
        site: dict[str, object] = {
            "metastore.thrift.bind.host": "localhost",
            "metastore.thrift.port": port,
            "metastore.thrift.uris": self.uri,
            "metastore.warehouse.dir": "/warehouse",
            "metastore.schema.verification": False,
            "datanucleus.schema.autoCreateAll": True,
            "javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder / 'derby'};create=true",
            # These defaults name classes of Hive's query engine.
            "metastore.expression.proxy": (
                "org.apache.hadoop.hive.metastore.DefaultPartitionExpressionProxy"
            ),
            "metastore.task.threads.always": (
                "org.apache.hadoop.hive.metastore.events.EventCleanerTask"
            ),
        }
        self._kerberos: dict[str, str] = {}
        if isinstance(cluster, SecureCluster):
            site |= self._secure(cluster)
        write_site(folder / "conf/metastore-site.xml", site)
        write_site(folder / "conf/core-site.xml", {**cluster.settings, **(core or {})})
        main = "org.apache.hadoop.hive.metastore.HiveMetaStore"
        main = "LoopbackMetastore" if version.startswith("3.") else main
        super().__init__(folder, "metastore", port, [*self._options, main])
        self._add_jars(self)

    def start(self) -> None:
        super().start()
        self.wait_for_port(self.port)

    def describe(self, table: str) -> dict[str, Any]:
        """The `table` and its `partitions`, read with Hive's own client. Only for 4.0.1."""
        found = self._folder / "described.json"
        found.unlink(missing_ok=True)
        arguments = [*self._options, "DescribeTable", *table.split("."), str(found)]
        client = Daemon(self._folder, "describe", 0, arguments)
        self._add_jars(client)
        client.start()
        wait_for("the client to end", lambda: not client.running)
        assert found.exists(), client.log[-4000:]
        described, *partitions = map(json.loads, found.read_text().splitlines())
        return {"table": described, "partitions": partitions}

    def _add_jars(self, daemon: Daemon) -> None:
        jars = (self._jars / "classpath").read_text()
        daemon.env["CLASSPATH"] += f":{self._jars}:{jars}"
        daemon.env |= self._kerberos

    def _secure(self, cluster: SecureCluster) -> Settings:
        # It acts for its callers in HDFS, which the cluster allows `hdfs`.
        keytab = cluster.folder / "hadoop.keytab"
        cluster.kdc.run("kinit", "-kt", keytab, "hdfs/localhost")
        self._kerberos = cluster.kdc.env
        self._options.append(f"-Djava.security.krb5.conf={cluster.kdc.conf_path}")
        return {
            "metastore.sasl.enabled": True,
            "metastore.kerberos.keytab.file": keytab,
            "metastore.kerberos.principal": f"hdfs/localhost@{REALM}",
        }


class LossyProxy(socketserver.ThreadingTCPServer):
    """Hangs up in place of the reply to each request for which `loses` says so."""

    daemon_threads = True

    def __init__(self, metastore: Metastore) -> None:
        super().__init__((LOOPBACK, free_port()), _Connection)
        self.uri = f"thrift://localhost:{self.server_address[1]}"
        self.upstream = metastore.port
        self.loses: Callable[[bytes], bool] = lambda _: False
        self.lost = 0
        threading.Thread(target=self.serve_forever, args=(0.2,), daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Connection(socketserver.BaseRequestHandler):
    server: LossyProxy

    def handle(self) -> None:
        with suppress(OSError), socket.create_connection((LOOPBACK, self.server.upstream)) as far:
            is_doomed = False
            while True:
                ready = select.select([self.request, far], [], [])[0][0]
                if not (data := ready.recv(65536)):
                    return
                if ready is not far:
                    is_doomed = is_doomed or self.server.loses(data)
                    far.sendall(data)
                elif is_doomed:
                    self.server.lost += 1
                    return
                else:
                    self.request.sendall(data)
