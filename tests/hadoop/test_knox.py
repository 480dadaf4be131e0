"""Writing through a real Apache Knox."""

from base64 import b64encode

import pytest
from harness.collector import webhdfs
from harness.diagnosis import assert_keeps_secrets, check
from harness.faults import UPLOAD_FAULTS, reply_after_timeout
from harness.knox import PASSWORD, Knox
from harness.proxy import relay
from harness.scenario import assert_delivered, send_rounds, send_until_uploading


@pytest.fixture
def knox(shared, proxy, supervise, tmp_path):
    """The proxy stands between Knox and the cluster."""
    return supervise(Knox(tmp_path / "knox", proxy.front(shared.namenodes[0])))


def test_odd_names_and_faults_behind_knox(knox, shared, proxy, folder, collect, tmp_path):
    name = "a b+c&d=東京"
    shared.hdfs.mkdir(f"{folder}/{name}")
    outputs = webhdfs(knox.conf, f"{folder}/{name}/${{hostname}}.log")
    assert check(tmp_path, outputs) == []
    [failure] = check(tmp_path, outputs.replace(PASSWORD, "wrong"))
    assert "check `username` and `password`" in failure

    as_etl = collect(webhdfs(knox.conf, f"{folder}-etl/a.log", "doas etl"))
    send_rounds(as_etl, as_etl.sender(), 2)
    assert [file.owner for file in shared.hdfs.files(f"{folder}-etl")] == ["etl"]

    collector = collect(outputs, arguments=["-vv"])
    sender = collector.sender()
    send_until_uploading(collector, sender, proxy)
    faults = [fault for fault in UPLOAD_FAULTS if fault is not reply_after_timeout]
    proxy.choose = lambda call: faults.pop() if faults and call.is_upload else relay
    while faults:
        send_until_uploading(collector, sender, proxy)
    assert_delivered(collector, shared.hdfs, folder, sender, proxy=proxy)
    assert_keeps_secrets(collector, PASSWORD, b64encode(f"collector:{PASSWORD}".encode()).decode())
