"""The status page of a real collector, in a real browser."""

import json
import os
import re
import signal
import socket
import subprocess
import time

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 60
CONF = """
<source>
  @type forward
  bind 127.0.0.1
  port 0
</source>
<source>
  @type monitor_agent
  bind 127.0.0.1
  port 0
</source>
<source>
  @type tail
  @id <i>files</i>
  path {folder}/*.txt,{folder}/loop
  tag lines
  refresh_interval 0.2
  <parse>
    @type none
  </parse>
</source>
<label @FLUENT_LOG>
</label>
<match **>
  @type webhdfs
  @id <b>hdfs</b>
  namenode 127.0.0.1:{port}
  path /logs/${{tag}}.log
  <buffer tag>
    flush_interval 365d
  </buffer>
</match>
"""

expect.set_options(timeout=PATIENCE * 1000)


class Collector:
    """A collector whose NameNode refuses connections, and which writes only when it is told to."""

    def __init__(self, folder, namenode_port):
        (folder / "conf").write_text(CONF.format(port=namenode_port, folder=folder))
        self.log = folder / "log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [os.environ["LOGCHUTE"], "-c", folder / "conf"],
                env={**os.environ, "STATE_DIRECTORY": str(folder)},
                stdout=log,
                stderr=log,
            )

    def port(self, source):
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(rf"listening.*{source}.*:(\d+)", self.log.read_text())):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.05)
        return int(found[1])

    def send(self, tag, count):
        frame = [tag, [[1, {"n": n}] for n in range(count)], {"chunk": os.urandom(8).hex()}]
        with socket.create_connection(("127.0.0.1", self.port("forward")), PATIENCE) as stream:
            stream.sendall(json.dumps(frame).encode())
            assert b"ack" in stream.recv(100)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["CHROMIUM"])


@pytest.fixture
def collector(tmp_path):
    with socket.socket() as namenode:
        namenode.bind(("127.0.0.1", 0))
        collector = Collector(tmp_path, namenode.getsockname()[1])
        yield collector
        collector.kill()


@pytest.fixture
def page(browser, collector):
    """The open page. It must raise no error, break no policy and load nothing from elsewhere."""
    origin = f"http://127.0.0.1:{collector.port('monitor_agent')}/"
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
    page.goto(origin)
    yield page
    page.close()
    assert faults == []


def test_a_waiting_file_appears_without_a_reload(collector, page):
    expect(page.locator("#state")).to_have_text("Healthy")
    collector.send("access", 37)
    cells = [re.compile(text) for text in ["/logs/access.log", "^37$", "KiB$", r"^(in \d|now)"]]
    expect(page.locator("#outputs td")).to_have_text(cells)
    expect(page.locator("#figures")).to_contain_text("37 events")
    expect(page.locator("#rates .received polyline")).to_have_attribute("points", re.compile(r"\d"))
    assert "NaN" not in page.locator("main").inner_html()


def test_a_failing_file_shows_its_reason_and_html_in_a_tag_stays_text(collector, page):
    tag = "<img src=x onerror=alert(1)>"
    collector.send(tag, 1)
    collector.process.send_signal(signal.SIGUSR1)
    expect(page.locator("#state")).to_have_text("Writes are failing")
    expect(page.locator("tr.failing code")).to_have_text(f"/logs/{tag}.log")
    expect(page.locator("tr.failing .reason")).to_contain_text("refused")
    expect(page.locator("#problems")).to_contain_text("<b>hdfs</b> cannot write 1 file")
    expect(page.locator("#figures .quiet").nth(2)).to_have_text("1 event")
    expect(page.locator("img, h2 b, #problems b")).to_have_count(0)


def test_a_long_list_of_files_opens_on_request_and_fits_a_phone(collector, page):
    page.set_viewport_size({"width": 380, "height": 700})
    for number in range(30):
        collector.send(f"{'long' * 30}{number}", 1)
    expect(page.locator(".more")).to_contain_text("12 of 30 waiting files")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#outputs tbody tr")).to_have_count(30)
    assert page.locator("html").evaluate("html => html.scrollWidth") <= 380


def test_a_tailed_file_shows_its_lag_and_its_gap_and_its_name_stays_text(tmp_path, page):
    log = tmp_path / "<img src=x onerror=alert(1)>.txt"
    log.write_text("a whole line\nunfinished")
    expect(page.locator("#tails td")).to_have_text([str(log), "13", "10 B"])
    expect(page.locator("#state")).to_have_text("Healthy")

    log.write_text("refilled\n")
    expect(page.locator("#state")).to_have_text("Lines are missing")
    expect(page.locator("tr.gap code")).to_have_text(str(log))
    expect(page.locator("tr.gap")).to_contain_text("at least 10 B")
    expect(page.locator("#problems")).to_contain_text("<i>files</i> has found 1 gap")
    expect(page.locator("img, i")).to_have_count(0)


def test_an_unreadable_file_comes_first_of_many_and_they_fit_a_phone(tmp_path, page):
    page.set_viewport_size({"width": 380, "height": 700})
    for number in range(29):
        (tmp_path / f"{'long' * 30}{number}.txt").write_text("unfinished")
    # Not even root can read a link to itself.
    (tmp_path / "loop").symlink_to("loop")
    expect(page.locator("#state")).to_have_text("Lines are missing")
    expect(page.locator("#tails .more")).to_contain_text("12 of 30 files")
    expect(page.locator("#tails tbody tr").first).to_contain_text("symbolic links")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#tails tbody tr")).to_have_count(30)
    assert page.locator("html").evaluate("html => html.scrollWidth") <= 380


def test_a_collector_that_has_died_is_not_shown_as_healthy(collector, page):
    expect(page.locator("#state")).to_have_text("Healthy")
    collector.kill()
    expect(page.locator("#state")).to_have_text("No answer")
