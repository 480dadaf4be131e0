"""Two NameNodes that share a JournalNode, which lets only the newest active one write."""

from pathlib import Path

from .cluster import NAMESERVICE, Cluster, Daemon
from .process import LOOPBACK, free_port


class JournaledCluster(Cluster):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, namenodes=2)
        port, self._rpc_port = free_port(), free_port()
        rpc = f"{LOOPBACK}:{self._rpc_port}"
        main = "org.apache.hadoop.hdfs.qjournal.server.JournalNode"
        self.journal = self._daemon("journal", port, main)
        self._others.append(self.journal)
        self.settings |= {
            "dfs.journalnode.rpc-address": rpc,
            "dfs.journalnode.http-address": f"{LOOPBACK}:{port}",
            "dfs.journalnode.edits.dir": folder / "journal",
            "dfs.journalnode.enable.sync": False,
            "dfs.namenode.shared.edits.dir": f"qjournal://{rpc}/{NAMESERVICE}",
            # Since Hadoop 3.4 the DataNode's client would pick its first NameNode at random.
            "dfs.client.failover.random.order": False,
        }

    def depose_the_second(self) -> Daemon:
        """Makes the first NameNode active, and does not tell the second, which is returned.

        The DataNode asks the first one first, so it makes no change at the deposed one.
        """
        self.hdfs.run("activate", NAMESERVICE, "nn0")
        self.active = 0
        return self.namenodes[1]

    def _format(self) -> None:
        self.journal.wait_for_port(self._rpc_port)
        super()._format()
