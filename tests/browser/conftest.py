"""A real collector, and its status page in a real browser."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = float(os.environ.get("LOGCHUTE_TEST_PATIENCE", 60))
PHONE = {"width": 390, "height": 700}
CONF = """
<source>
  @type forward
  @id in
  bind 127.0.0.1
  port 0
</source>
<source>
  @type monitor_agent
  bind 127.0.0.1
  port {monitor_port}
</source>
<label @FLUENT_LOG>
</label>
{rest}
<match {pattern}>
  @type webhdfs
  @id {id}
  namenode {namenode}
  path {path}
  {settings}
  <buffer tag>
    {buffer}
  </buffer>
</match>
"""
# The page asks ten times as often, so that a test need not wait two seconds for each step.
HURRY = """{
  const later = setTimeout;
  setTimeout = (task, wait, ...rest) => later(task, wait / 10, ...rest);
}"""

expect.set_options(timeout=PATIENCE * 1000)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_text(process, log, pattern):
    deadline = time.monotonic() + PATIENCE
    while not (found := re.search(pattern, log.read_text())):
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.02)
    return found


class Collector:
    """Unless it is given other parts of `CONF`, it writes only when it is told to."""

    def __init__(self, folder, namenode, **parts):
        self.folder, self.log = folder, folder / "log"
        self.parts = {
            "monitor_port": free_port(),
            "namenode": namenode,
            "rest": "",
            "pattern": "**",
            "id": "hdfs",
            "path": "/logs/${tag}.log",
            "settings": "",
            "buffer": "flush_interval 365d",
        }
        self.configure(**parts)
        self.url = f"http://127.0.0.1:{self.parts['monitor_port']}/"
        self.start()

    def configure(self, **parts):
        self.parts |= parts
        (self.folder / "conf").write_text(CONF.format(**self.parts))

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [os.environ["LOGCHUTE"], "-c", self.folder / "conf"],
                env={**os.environ, "STATE_DIRECTORY": str(self.folder)},
                stdout=log,
                stderr=log,
            )
        self.wait_for_log("logchute is now running")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def reload(self, **parts):
        self.configure(**parts)
        self.process.send_signal(signal.SIGHUP)

    def flush(self):
        self.process.send_signal(signal.SIGUSR1)

    def wait_for_log(self, pattern):
        return wait_for_text(self.process, self.log, pattern)

    def port(self, source):
        return int(self.wait_for_log(rf"listening.*{source}.*:(\d+)")[1])

    def offer(self, tag, count, *, ack=True, address="127.0.0.1", text=""):
        """Sends one frame from a loopback address, and returns its connection."""
        options = {"chunk": os.urandom(8).hex()} if ack else {}
        frame = [tag, [[1, {"n": n, "text": text}] for n in range(count)], options]
        port = ("127.0.0.1", self.port("forward"))
        stream = socket.create_connection(port, PATIENCE, source_address=(address, 0))
        stream.sendall(json.dumps(frame).encode())
        return stream

    def send(self, tag, count, **options):
        """Returns once the collector has taken the frame."""
        with self.offer(tag, count, **options) as stream:
            if options.get("ack", True):
                assert b"ack" in stream.recv(100)
            else:
                stream.shutdown(socket.SHUT_WR)
                assert stream.recv(100) == b""

    def status(self):
        """What `logchute status` prints."""
        command = [os.environ["LOGCHUTE"], "status", "--all", self.url]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["CHROMIUM"])


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    """The address of a WebHDFS that works: the demo's."""
    folder = tmp_path_factory.mktemp("demo")
    command = [os.environ["LOGCHUTE"], "demo", "--dir", folder, "--port", str(free_port())]
    with (folder / "log").open("w") as log:
        demo = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_for_text(demo, folder / "log", "/logs/")
        yield re.search(r"^ +namenode (\S+)", (folder / "demo.conf").read_text(), re.M)[1]
    finally:
        demo.kill()
        demo.wait()


@pytest.fixture
def namenode():
    """A port that refuses connections. After `listen()` it takes them, and never answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


@pytest.fixture
def collect(tmp_path, namenode):
    """Starts a `Collector` with these parts. Its HDFS is away, unless they name another."""

    def start(**parts):
        parts = {"namenode": f"127.0.0.1:{namenode.getsockname()[1]}", **parts}
        collector = Collector(tmp_path, **parts)
        cleanup.callback(collector.kill)
        return collector

    with ExitStack() as cleanup:
        yield start


@pytest.fixture
def watch(browser):
    """Opens a collector's page, which must raise no error and load nothing from elsewhere."""
    page, faults = browser.new_page(), []

    def open_page(collector, *, on_phone=False, hurries=True):
        origin = collector.url
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
        if on_phone:
            page.set_viewport_size(PHONE)
        if hurries:
            page.add_init_script(HURRY)
        page.goto(origin)
        expect(page.locator("#figures section")).to_have_count(4)
        return page

    yield open_page
    width = page.locator("html").evaluate("html => html.scrollWidth")
    assert width <= page.viewport_size["width"], "the page is wider than its window"
    assert "NaN" not in page.locator("body").inner_text()
    page.close()
    assert faults == []
