"""`<hive>` on a real metastore, read back with Hive's own client. `test_tables.py` has more."""

from harness.collector import webhdfs
from harness.diagnosis import check
from harness.metastore import Metastore, hive
from harness.process import free_port


def test_partitions_outlast_an_outage_and_a_kill_and_gain_a_column(
    cluster, folder, collect, supervise, tmp_path
):
    metastore = Metastore(tmp_path / "metastore", cluster)
    uris = f"thrift://localhost:{free_port()},{metastore.uri}"

    def output(columns):
        path = f"{folder}/from=${{sender}}/${{hostname}}.log"
        table = hive(uris, "default.events", f"columns {columns}")
        return webhdfs(cluster.addresses.conf, path, table)

    collector = collect(output("n:int"))
    for name in ("a/b", ""):
        collector.sender(name).send(10)
    collector.wait_for("the files", lambda: collector.metric("table_pending_partitions") == 2)
    collector.kill()
    supervise(metastore)
    collector.start()
    collector.wait_for("partitions", lambda: collector.metric("table_registrations_total") == 2)

    collector.configure(output("n:int, text:string"))
    collector.crash()
    collector.wait_for_log("columns are added")
    [failure] = check(tmp_path, output("n:bigint"))
    assert "has `n:int` as column 1" in failure

    found = metastore.describe("default.events")
    assert found["table"]["tableType"] == "EXTERNAL_TABLE"
    assert {it["values"][0]: it["sd"]["location"] for it in found["partitions"]} == {
        "a/b": f"hdfs://logs{folder}/from=a~2fb",
        "__HIVE_DEFAULT_PARTITION__": f"hdfs://logs{folder}/from=__HIVE_DEFAULT_PARTITION__",
    }
    for it in (found["table"], *found["partitions"]):
        assert [column["name"] for column in it["sd"]["cols"]] == ["n", "text"]
