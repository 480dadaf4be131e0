"""Tables in real metastores, as Spark reads them with no repair step."""

import itertools
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import msgpack
import pytest
from harness import faults
from harness.collector import webhdfs
from harness.diagnosis import check, command
from harness.events import Frame, steady_load
from harness.metastore import LossyProxy, Metastore, hive
from harness.process import LOOPBACK
from harness.proxy import relay

pytestmark = pytest.mark.tables

PARQUET = "@type parquet\ntime_column ts\ncolumns sender:string, n:int"
ROLL = "<roll>\ninterval 1\n</roll>"


@pytest.fixture(scope="module", params=["4.0.0", "3.1.3"])
def metastore(request, own_cluster, tmp_path_factory):
    server = Metastore(tmp_path_factory.mktemp("metastore"), own_cluster, request.param)
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="module")
def spark(metastore, own_cluster, tmp_path_factory):
    from pyspark.sql import SparkSession

    [json_serde] = Path(os.environ["LOGCHUTE_TEST_HCATALOG"]).glob("*.jar")
    os.environ["SPARK_LOCAL_IP"] = LOOPBACK
    settings = {
        "spark.master": "local[2]",
        "spark.ui.enabled": "false",
        "spark.driver.bindAddress": LOOPBACK,
        "spark.driver.host": LOOPBACK,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.driver.extraClassPath": f"{own_cluster.conf_dir}:{json_serde}",
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": "/warehouse",
        "spark.hadoop.hive.metastore.uris": metastore.uri,
    }
    session = SparkSession.builder.config(map=settings).enableHiveSupport().getOrCreate()
    session.sql("CREATE DATABASE logs")
    yield session
    session.stop()


@pytest.fixture
def table(folder):
    return "logs." + folder.strip("/").replace("-", "_")


def rows(spark, query):
    return [tuple(row) for row in spark.sql(query).collect()]


def send(collector, *records):
    entries = [[int(time.time()), record] for record in records]
    chunk = os.urandom(8).hex()
    collector.sender().deliver(Frame(msgpack.packb(["app", entries, {"chunk": chunk}]), chunk))


def settle(collector, hdfs, folder):
    """Waits until every file is finished and every partition registered."""

    def is_settled():
        is_written = collector.waiting() == 0 and all(file.visible for file in hdfs.files(folder))
        buffer = json.loads(collector.get("/status.json"))["outputs"][0]["buffer"]
        # A stray hidden file stays listed for a day, in case its CREATE lands late.
        paths = [file["path"] for file in buffer["files"] + buffer["open_files"]]
        is_published = all("~t" in path for path in paths)
        return is_written and is_published and collector.metric("table_pending_partitions") == 0

    collector.wait_for("the files and their partitions", is_settled)


def test_two_collectors_through_kills_lost_replies_and_an_outage(
    cluster, metastore, spark, table, folder, proxy, collect
):
    uploads = itertools.cycle([faults.reply_lost, relay, relay, faults.cut_half_way, relay])
    renames = itertools.cycle([faults.reply_lost, relay, relay])
    proxy.choose = lambda call: (
        next(uploads) if call.is_upload else next(renames) if call.op == "RENAME" else relay
    )
    with ExitStack() as stack:
        lossy = stack.enter_context(LossyProxy(metastore))
        losses = itertools.cycle([True, False])
        lossy.loses = lambda data: (b"create_" in data or b"add_part" in data) and next(losses)
        path = f"{folder}/dt=%Y-%m-%d/service=${{tag[1]}}/${{hostname}}.%{{index}}.parquet"
        conf, section = cluster.addresses.through(proxy).conf, hive(lossy.uri, table)
        collectors = [
            collect(webhdfs(conf, path, f"hostname {name}\n{ROLL}\n{section}", format=PARQUET))
            for name in "ab"
        ]
        senders = [collector.sender(name) for collector, name in zip(collectors, "ab", strict=True)]
        expected = {}

        def write(service, victim):
            """Both write a new partition, and one is killed meanwhile."""
            before, seen = [sender.count for sender in senders], len(proxy.uploads)
            with ExitStack() as loads:
                for sender in senders:
                    loads.enter_context(steady_load(sender, tag=f"app.{service}"))
                collectors[victim].wait_for("uploads", lambda: len(proxy.uploads) > seen + 3)
                collectors[victim].crash()
            for sender, first in zip(senders, before, strict=True):
                sender.send(10, tag=f"app.{service}")
                count = sender.count - first
                expected[service or None, sender.name] = (count, count, first, sender.count - 1)

        write("web", 0)
        write("", 1)
        for collector in collectors:
            settle(collector, cluster.hdfs, folder)
        metastore.kill()
        write("a/b:c", 0)
        write("during the outage", 1)
        for collector in collectors:
            collector.drain()
            collector.wait_for(
                "pending partitions", lambda it=collector: it.metric("table_pending_partitions") > 1
            )
        collectors[0].crash()
        metastore.start()
        write("afterwards", 1)
        for collector in collectors:
            settle(collector, cluster.hdfs, folder)
        proxy.wait_until_idle()
        assert lossy.lost >= 2

    counts = "count(*), count(DISTINCT n), min(n), max(n)"
    found = rows(spark, f"SELECT service, sender, {counts} FROM {table} GROUP BY 1, 2")
    print(f"{sum(sender.count for sender in senders)} events, {lossy.lost} lost replies")
    assert {row[:2]: row[2:] for row in found} == expected


def test_values_that_a_folder_cannot_spell_are_true(
    cluster, metastore, spark, table, folder, collect
):
    path = f"{folder}/k=${{k}}/${{hostname}}.%{{index}}.parquet"
    section = f"{ROLL}\n{hive(metastore.uri, table)}"
    collector = collect(webhdfs(cluster.addresses.conf, path, section, format=PARQUET))
    values = ["50%2F", "a=b", "x y+z", "#?[*]{,}", "it's", "a\nb", "..", "~x", "東" * 100, "/" * 99]
    send(collector, *({"k": value, "n": n} for n, value in enumerate(values)))
    settle(collector, cluster.hdfs, folder)

    assert rows(spark, f"SELECT k FROM {table} ORDER BY n") == [(value,) for value in values]
    assert rows(spark, f"SELECT n FROM {table} WHERE k = 'a=b'") == [(1,)]


TEXT = 'a,"b" \\ c'


@pytest.mark.parametrize(
    ("format", "settings", "columns", "selected", "expected"),
    [
        ("@type json", "compress gzip", "n:int, t:string, m:int", "n, t, m", (7, TEXT, None)),
        ("@type tsv\nkeys n,m,t", "", "n:int, m:string, t:string", "n, t, m", (7, TEXT, None)),
        ("@type csv\nfields n,t", "", "", "n, t", ("7", TEXT)),
        ("@type single_value\nmessage_key t", "compress bzip2", "", "t", (TEXT,)),
        ("delimiter SPACE", "", "", "tag, get_json_object(record, '$.t')", ("app", TEXT)),
        ("@type sequence_file\nline_format tsv\nkeys n,t", "", "", "n, t", ("7", TEXT)),
    ],
    ids=["json", "tsv", "csv", "single_value", "out_file", "sequence_file"],
)
def test_a_text_table_is_read_and_its_statement_makes_the_same_one(
    cluster, metastore, spark, table, folder, collect, format, settings, columns, selected, expected
):
    section = hive(metastore.uri, table, columns and f"columns {columns}")
    path = f"{folder}/dt=%Y/${{hostname}}.log"
    output = webhdfs(cluster.addresses.conf, path, f"{settings}\n{section}", format=format)
    collector = collect(output)
    send(collector, {"n": 7, "t": TEXT})
    settle(collector, cluster.hdfs, folder)
    assert rows(spark, f"SELECT {selected} FROM {table}") == [expected]

    collector.kill()
    spark.sql(f"DROP TABLE {table}")
    spark.sql(statement(collector))
    collector.start()
    send(collector, {"n": 7, "t": TEXT})
    settle(collector, cluster.hdfs, folder)
    assert rows(spark, f"SELECT {selected} FROM {table}") == [expected] * 2


def statement(collector):
    status, printed = command("schema", "-c", collector.conf_path)
    assert status == 0
    return printed[printed.index("CREATE EXTERNAL") : printed.rindex(";")]


def test_two_collectors_roll_out_columns_at_once_and_keep_what_an_owner_has_added(
    cluster, metastore, spark, table, folder, collect
):
    def output(name, more):
        settings = f"hostname {name}\n{ROLL}\n{hive(metastore.uri, table)}"
        path = f"{folder}/dt=%Y/${{hostname}}.%{{index}}.parquet"
        return webhdfs(cluster.addresses.conf, path, settings, format=PARQUET + more)

    collectors = [collect(output(name, "")) for name in "ab"]
    cluster.hdfs.mkdir(folder)
    spark.sql(statement(collectors[0]))
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('team' = 'web')")
    record = {"x": 1, "y": {"end": 2}}
    send(collectors[0], {"n": 0, **record})
    settle(collectors[0], cluster.hdfs, folder)

    collectors[0].configure(output("a", ", x:int"))
    collectors[1].configure(output("b", ", x:int, y:struct<end:int>"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda collector: collector.crash(), collectors))
    for n, collector in enumerate(collectors, 1):
        send(collector, {"n": n, **record})
        settle(collector, cluster.hdfs, folder)

    def has_last_column():
        spark.catalog.refreshTable(table)
        return "y" in spark.table(table).columns

    collectors[1].wait_for("the last column", has_last_column)
    found = rows(spark, f"SELECT x, y.end FROM {table} ORDER BY n")
    assert found == [(None, None), (1, None), (1, 2)]
    assert ("team", "web") in rows(spark, f"SHOW TBLPROPERTIES {table}")
    assert [collector.metric("table_conflict") for collector in collectors] == [0, 0]


def test_a_partition_gains_a_column_that_only_its_table_was_given(
    cluster, metastore, spark, table, folder, collect
):
    def output(columns):
        section = hive(lossy.uri, table, f"columns {columns}")
        return webhdfs(cluster.addresses.conf, f"{folder}/dt=%Y/${{hostname}}.log", section)

    with LossyProxy(metastore) as lossy:
        collector = collect(output("n:int"))
        send(collector, {"n": 0})
        settle(collector, cluster.hdfs, folder)
        # Spark does not cascade.
        spark.sql(f"ALTER TABLE {table} ADD COLUMNS (x int)")
        lossy.loses = lambda data: b"alter_partition" in data
        collector.configure(output("n:int, x:int"))
        collector.crash()
        send(collector, {"n": 1, "x": 1})
        settle(collector, cluster.hdfs, folder)
        assert lossy.lost == 1
    assert rows(spark, f"SELECT x FROM {table} ORDER BY n") == [(None,), (1,)]


def test_a_table_that_conflicts_is_left_alone_until_it_is_dropped(
    cluster, metastore, spark, table, folder, collect, tmp_path
):
    cluster.hdfs.mkdir(folder)
    spark.sql(
        f"CREATE EXTERNAL TABLE {table} (ts timestamp, other int) PARTITIONED BY (dt string) "
        f"STORED AS PARQUET LOCATION '{folder}'"
    )
    before = rows(spark, f"SHOW CREATE TABLE {table}")
    path = f"{folder}/dt=%Y/${{hostname}}.%{{index}}.parquet"
    section = f"{ROLL}\n{hive(metastore.uri, table)}"
    output = webhdfs(cluster.addresses.conf, path, section, format=PARQUET)
    collector = collect(output)
    collector.sender().send(10)
    collector.wait_for("a file", lambda: collector.metric("table_pending_partitions") == 1)
    collector.wait_for("the conflict", lambda: collector.metric("table_conflict") == 1)
    [failure] = check(tmp_path, output)
    assert "has `other:int` as column 2" in failure
    [failure] = check(tmp_path, output.replace("table logs.", "table nowhere."))
    assert "CREATE DATABASE nowhere" in failure
    assert rows(spark, f"SHOW CREATE TABLE {table}") == before
    assert rows(spark, f"SHOW PARTITIONS {table}") == []

    spark.sql(f"DROP TABLE {table}")
    settle(collector, cluster.hdfs, folder)
    assert rows(spark, f"SELECT count(*) FROM {table}") == [(10,)]


def test_the_next_address_takes_over_when_one_breaks(
    cluster, metastore, spark, table, folder, collect
):
    with LossyProxy(metastore) as first, LossyProxy(metastore) as second:
        section = hive(f"{first.uri}, {second.uri}", table, "columns n:int")
        collector = collect(webhdfs(cluster.addresses.conf, f"{folder}/k=${{k}}/a.log", section))
        for n, (broken, sound) in enumerate([(first, second), (second, first)]):
            broken.loses, sound.loses = lambda data: b"get_part" in data, lambda _: False
            send(collector, {"k": n, "n": n})
            settle(collector, cluster.hdfs, folder)
        assert first.lost and second.lost
    assert rows(spark, f"SELECT k, n FROM {table} ORDER BY n") == [("0", 0), ("1", 1)]
