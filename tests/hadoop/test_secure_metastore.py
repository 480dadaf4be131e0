"""`<hive>` on a metastore that demands Kerberos."""

import pytest
from harness.cluster import USER
from harness.collector import webhdfs
from harness.diagnosis import check
from harness.metastore import Metastore, hive
from harness.secure import REALM

pytestmark = pytest.mark.tables


@pytest.mark.parametrize("protection", ["authentication", "integrity", "privacy"])
def test_a_keytab_logs_in_under_each_protection(
    secure, folder, collect, supervise, tmp_path, protection
):
    # The NameNode demands no more than `authentication`, so the metastore's client needs that too.
    offered = {"hadoop.rpc.protection": ",".join(dict.fromkeys([protection, "authentication"]))}
    metastore = supervise(Metastore(tmp_path / "metastore", secure, core=offered))
    # These make a call larger than the 64 KiB that Java's SASL says it takes.
    columns = ", ".join(f"{'c' * 100}{n}:int" for n in range(700))

    def output(lines):
        section = hive(metastore.uri, "default.events", f"columns {columns}\n{lines}")
        return webhdfs(secure.conf, f"{folder}/from=${{sender}}/${{hostname}}.log", section)

    collector = collect(output("metastore_principal hdfs/_HOST"), env=secure.kdc.env)
    collector.sender("a").send(10)
    collector.wait_for("a partition", lambda: collector.metric("table_registrations_total") == 1)
    assert collector.complaints() == []
    found = metastore.describe("default.events")
    [partition] = found["partitions"]
    assert found["table"]["owner"] == USER
    assert (partition["values"], len(partition["sd"]["cols"])) == (["a"], 700)

    def failures(lines):
        return " ".join(check(tmp_path, output(lines), secure.kdc.env))

    assert failures(f"metastore_principal hdfs/_HOST@{REALM}") == ""
    assert "the KDC knows no hive/ principal" in failures("")
    assert "`metastore_principal` must be" in failures("metastore_principal HTTP/_HOST")
    assert "hive.metastore.sasl.enabled" in failures("kerberos false")
