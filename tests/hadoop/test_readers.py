"""pyarrow, DuckDB, Spark and Hive 3 give the same values for Parquet files from real Hadoop."""

import json
import os
import socket
import subprocess
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from multiprocessing import get_context
from pathlib import Path

import msgpack
import pytest
from harness.collector import webhdfs
from harness.process import LOOPBACK

pytestmark = [pytest.mark.tables, pytest.mark.xdist_group(__name__)]

NAN, INF = float("nan"), float("inf")
EVENT_TIME = 1_700_000_000
NINES = "9" * 38

# For each column its type, and pairs of what is sent and what a reader must give.
COLUMNS = {
    "yes": ("boolean", [(True, True), ("FALSE", False), ("maybe", None)]),
    "i8": ("tinyint", [(-128, -128), (127, 127), (128, None)]),
    "i16": ("smallint", [(-32768, -32768), ("32767", 32767)]),
    "i32": ("int", [(-(2**31), -(2**31)), (2**31 - 1, 2**31 - 1), ("200", 200), ("-", None)]),
    "i64": ("bigint", [(-(2**63), -(2**63)), (2**63 - 1, 2**63 - 1), (2**64 - 1, None)]),
    "f32": ("float", [(0.5, 0.5), (2.0**127, 2.0**127), (NAN, NAN), (-INF, -INF), (1e39, None)]),
    "f64": (
        "double",
        [(5e-324, 5e-324), (1.7976931348623157e308,) * 2, (-0.0, -0.0), (NAN, NAN), (INF, INF)],
    ),
    "cents": ("decimal(9,2)", [("-9999999.99", "-9999999.99"), (0.1, "0.1"), (0.001, None)]),
    "mid": ("decimal(18,0)", [(10**18 - 1, "9" * 18), (-1, "-1")]),
    "huge": ("decimal(38,0)", [(NINES, NINES), (f"-{NINES}", f"-{NINES}")]),
    "tiny": ("decimal(38,38)", [("1e-38", "1e-38")]),
    "text": (
        "string",
        [("", ""), ("東京 😀\0", "東京 😀\0"), (b"caf\xe9", "caf\ufffd"), ({"a": 1}, '{"a":1}')],
    ),
    "short": ("varchar(2)", [("東京", "東京"), ("abc", None)]),
    "code": ("char(2)", [("DE", "DE")]),
    "raw": ("binary", [(b"\0\xff", "00ff"), (b"", "")]),
    "day": (
        "date",
        [("1969-12-31",) * 2, ("1582-10-15",) * 2, ("9999-12-31",) * 2, ("1582-10-14", None)],
    ),
    "at": (
        "timestamp",
        [
            ("1969-12-31T23:59:59.999999Z", "1969-12-31 23:59:59.999999"),
            ("1900-01-01T00:00:00Z", "1900-01-01 00:00:00"),
            (-86_400.5, "1969-12-30 23:59:59.5"),
            ("2262-04-10T23:59:59Z", "2262-04-10 23:59:59"),
            # The clocks of the zone that Hive runs in skip this hour.
            ("2024-03-10 02:30:00", "2024-03-10 02:30:00"),
            ("1899-12-31T23:59:59Z", None),
        ],
    ),
    "list": ("array<int>", [([1, None, "3"], [1, None, 3]), ([], []), ([None], [None])]),
    "grid": ("array<array<string>>", [([["a"], [], None], [["a"], [], None])]),
    "tags": ("map<string,bigint>", [({"a": 1, "b": None}, {"a": 1, "b": None}), ({}, {})]),
    "codes": ("map<int,string>", [({"404": "x"}, {404: "x"})]),
    "user": (
        "struct<id:int,roles:array<string>>",
        [({"id": 1, "roles": ["r"]},) * 2, ({}, {"id": None, "roles": None})],
    ),
    "items": ("array<struct<n:int>>", [([{"n": 1}, None, {}], [{"n": 1}, None, {"n": None}])]),
}
TYPES = {"ts": "timestamp", "extra": "string"} | {name: it[0] for name, it in COLUMNS.items()}
# The last row has no field at all.
ROWS = 1 + max(len(pairs) for _, pairs in COLUMNS.values())
# Hadoop's jars have no zstd, and Hive 3 reads only INT96.
VARIANTS = {
    "snappy": ("", "", True),
    "gzip": ("compress gzip", "dictionary false", True),
    "zstd": ("compress zstd", "timestamp_type micros", False),
}


def side(row, which):
    return {name: pairs[row][which] for name, (_, pairs) in COLUMNS.items() if row < len(pairs)}


def comparable(kind, value):
    """One form for the ways in which the readers give a value."""
    if value is None:
        return None
    if kind in ("float", "double"):
        return repr(float(value))
    if kind.startswith("decimal"):
        return Decimal(value)
    if kind == "binary":
        return value if isinstance(value, str) else bytes(value).hex()
    if kind == "date":
        return date.fromisoformat(str(value))
    if kind == "timestamp":
        moment = datetime.fromisoformat(str(value))
        return moment.replace(tzinfo=moment.tzinfo or UTC)
    return dict(value) if kind.startswith("map") else value


def table(rows):
    return [{name: comparable(kind, row.get(name)) for name, kind in TYPES.items()} for row in rows]


@pytest.fixture
def files(shared, folder, collect, tmp_path):
    """Local copies of the file of each variant."""
    columns = ", ".join(f"{name}:{kind}" for name, (kind, _) in COLUMNS.items())
    outputs = [
        webhdfs(
            shared.conf,
            f"{folder}/{name}.parquet",
            f"{settings}\n<roll>\nrecords {ROWS}\n</roll>",
            format=f"@type parquet\ncolumns {columns}\ntime_column ts\n{format}",
            pattern=name,
        )
        for name, (settings, format, _) in VARIANTS.items()
    ]
    collector = collect("".join(outputs))
    with socket.create_connection((LOOPBACK, collector.port)) as connection:
        for name in VARIANTS:
            events = [[EVENT_TIME, side(row, 0)] for row in range(ROWS)]
            connection.sendall(msgpack.packb([name, events]))
    collector.wait_for("the files", lambda: collector.metric("output_files_finished_total") == 3)
    for name in VARIANTS:
        (tmp_path / name).write_bytes(shared.hdfs.read(f"{folder}/{name}.0.parquet"))
    return {name: str(tmp_path / name) for name in VARIANTS}


def read_with_pyarrow(paths):
    import pyarrow.parquet

    return [pyarrow.parquet.read_table(path).to_pylist() for path in paths]


def read_with_duckdb(paths):
    import duckdb

    return [duckdb.read_parquet(path).to_arrow_table().to_pylist() for path in paths]


def read_with_spark(paths):
    # A process has one Spark, and that of other tests needs settings of its own.
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(read_with_new_spark, paths).result()


def read_with_new_spark(paths):
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = LOOPBACK
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1")
    with builder.getOrCreate() as spark:
        return [spark.read.parquet(f"file://{path}").toArrow().to_pylist() for path in paths]


def read_with_hive(paths):
    jars = [Path(os.environ[f"LOGCHUTE_TEST_{it}"]) / "classpath" for it in ("HADOOP", "HIVE3")]
    command = [
        *("java", "-XX:TieredStopAtLevel=1", "-Duser.timezone=America/New_York"),
        *("--add-opens", "java.base/java.net=ALL-UNNAMED"),
        *("-cp", ":".join(it.read_text() for it in jars)),
        Path(__file__).parent / "hive3" / "HiveReader.java",
        *(",".join(TYPES), ":".join(TYPES.values()), *paths),
    ]
    lines = subprocess.check_output(command).splitlines()
    return [json.loads(line) for line in lines if line.startswith(b"[{")]


@pytest.mark.parametrize(
    "read", [read_with_pyarrow, read_with_duckdb, read_with_spark, read_with_hive]
)
def test_the_reader_gives_every_value(files, read):
    paths = [files[name] for name, it in VARIANTS.items() if it[2] or read != read_with_hive]
    found = read(paths)

    assert len(found) == len(paths)
    for rows in found:
        extras = [json.loads(row.pop("extra") or "{}") for row in rows]
        time = {"ts": datetime.fromtimestamp(EVENT_TIME, UTC)}
        assert table(rows) == table(time | side(row, 1) for row in range(ROWS))
        assert extras[2]["text"] == {"$base64": "Y2Fm6Q=="} and extras[2]["i64"] == 2**64 - 1
        assert extras[-1] == {}
