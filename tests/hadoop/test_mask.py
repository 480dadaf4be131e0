"""Planted personal data is nowhere after faults, a crash and the most verbose log."""

import os
import subprocess
import time
import uuid

import msgpack
from harness import faults
from harness.collector import webhdfs
from harness.events import Frame
from harness.proxy import relay

KEY = "the-key-of-the-hash"
PLANTED = ["quentin@planted.example", "4111111111111111", "203.0.113.77", "t0kenplanted"]
TEXT = "{} paid with {} from {} as Bearer {}".format(*PLANTED)
MASKED = "[email] paid with [card] from [ip] as Bearer [bearer]"
FILTERS = """
    <filter app>
      @type parser
      key_name log
      format json
    </filter>
    <filter app>
      @type mask
      hash_key_env MASK_KEY
      <rule>
        detect email, card, ip, bearer, url_secret
      </rule>
    </filter>
"""


def frame():
    """One event that the parser takes, and one that goes to @ERROR."""
    logs = [f'{{"text":"{TEXT}"}}', TEXT]
    entries = [[int(time.time()), {"log": log}] for log in logs]
    chunk_id = uuid.uuid4().hex
    return Frame(msgpack.packb(["app", entries, {"chunk": chunk_id}]), chunk_id)


def test_nothing_planted_is_in_hdfs_the_buffer_or_the_log(shared, proxy, folder, collect):
    run = [relay, relay, faults.cut_half_way, faults.reply_lost]
    proxy.choose = lambda call: run.pop(0) if call.is_upload and run else relay
    cluster = shared.through(proxy).conf
    errors = webhdfs(cluster, f"{folder}/errors.log", buffer="flush_interval 1h")
    outputs = FILTERS + webhdfs(cluster, f"{folder}/a.log") + f"<label @ERROR>{errors}</label>"
    collector = collect(outputs, env={"MASK_KEY": KEY}, arguments=["-vv"])
    sender = collector.sender()
    for _ in range(5):
        sender.deliver(frame())
        collector.wait_for(
            "a write", lambda: collector.waiting() == collector.events("received") // 2
        )

    export = [os.environ["LOGCHUTE"], "buffer", "export", str(collector.state_dir)]
    buffer = subprocess.run(export, check=True, capture_output=True, text=True).stdout
    collector.configure(outputs.replace("flush_interval 1h", "flush_mode immediate"))
    collector.crash()
    collector.drain()
    proxy.wait_until_idle()

    hdfs = b"".join(shared.hdfs.contents(folder).values()).decode()
    assert not run
    assert (buffer.count(MASKED), hdfs.count(MASKED)) == (5, 10)
    assert "send an error event to @ERROR" in collector.log
    for text in (buffer, hdfs, collector.log):
        assert [planted for planted in [*PLANTED, KEY] if planted in text] == []
