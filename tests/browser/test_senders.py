"""The list of senders."""

import re
import socket

from playwright.sync_api import expect

OTHER_INPUTS = """
<source>
  @type http
  bind 127.0.0.1
  port 0
</source>
<source>
  @type tcp
  tag lines
  bind 127.0.0.1
  port 0
  <parse>
    @type none
  </parse>
</source>
"""


def cells(page, address):
    return page.locator("#senders tr", has=page.get_by_text(address, exact=True)).locator("td")


def test_senders_are_listed_with_their_tags_and_whether_they_ask_for_acks(collect, watch):
    collector = collect()
    page = watch(collector, on_phone=True)
    collector.send("<b>web</b>", 600, address="127.0.0.2")
    for _ in range(3):
        collector.send("docker", 1, address="127.0.0.3", ack=False)
    collector.send("app", 1, address="127.0.0.4")
    collector.send("cron", 1, address="127.0.0.4", ack=False)

    rate, seen = re.compile(r"^[\d.]+$"), re.compile(r"^\d+ s ago$")
    for address, tags, acks in [
        ("127.0.0.2", "<b>web</b>", "Yes"),
        ("127.0.0.3", "docker", "No"),
        ("127.0.0.4", "appcron no acks", "For some tags"),
    ]:
        expect(cells(page, address)).to_have_text([address + tags, acks, rate, seen])
    assert 5 < float(cells(page, "127.0.0.2").nth(2).inner_text()) <= 60
    expect(page.locator(".address")).to_have_text(["127.0.0.3", "127.0.0.4", "127.0.0.2"])
    expect(page.locator("#senders .notice")).to_contain_text("require_ack_response true")
    expect(page.locator("#state")).to_have_text("Healthy")
    assert re.search(r"127\.0\.0\.3 +NO .* docker\n", collector.status())
    warnings = re.findall(r"asks for no acks.*peer=\"?([\d.]+)", collector.log.read_text())
    assert warnings == ["127.0.0.3", "127.0.0.4"]

    collector.send("docker", 1, address="127.0.0.3")
    collector.send("cron", 1, address="127.0.0.4")
    expect(page.locator(".acks")).to_have_text(["Yes"] * 3)
    expect(page.locator("#senders .notice")).to_have_count(0)


def test_an_http_response_is_an_ack_and_plain_tcp_has_none(collect, watch):
    collector = collect(rest=OTHER_INPUTS)
    page = watch(collector)
    assert page.request.post(f"http://127.0.0.1:{collector.port('http')}/web", data={"a": 1}).ok
    with socket.create_connection(("127.0.0.1", collector.port("tcp"))) as stream:
        stream.sendall(b"a line\n")
    expect(page.locator(".tag")).to_have_text(["web", "lines"])
    expect(page.locator(".acks")).to_have_text(["Yes", "Not in this protocol"])
    expect(page.locator(".notice")).to_have_count(0)


def test_the_list_is_bounded_and_says_so(collect, watch):
    collector = collect(rest="<match a>\n @type null\n</match>")
    for number in range(1100):
        collector.send("a", 1, address=f"127.0.{1 + number // 250}.{1 + number % 250}")
    page = watch(collector)
    expect(page.locator("#senders .counts")).to_have_text(re.compile(r"^9\d\d seen last, of more"))
    expect(page.locator("#senders tbody tr")).to_have_count(12)


def test_a_silent_sender_stands_out(collect, watch):
    """Silence takes minutes, so the answer is aged here. A unit test holds when it begins."""
    collector = collect()
    collector.send("a", 1)
    page = watch(collector)
    report = page.request.get(f"{collector.url}status.json").json()
    report["inputs"][0]["senders"][0] |= {"is_silent": True, "last_seen": report["time"] - 300}
    page.route("**/status.json", lambda route: route.fulfill(json=report))
    expect(page.locator("#senders tr.failing")).to_contain_text("Silent for 5 min")
    expect(page.locator("#senders .alarming")).to_have_text("1 silent")
