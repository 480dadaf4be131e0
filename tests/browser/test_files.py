"""The lists of waiting, open and tailed files, and the charts."""

import re

from playwright.sync_api import expect

TAIL = """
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
"""
# The left edge of each character of an element, in the order of its text.
LEFT_EDGES = """element => {
  const [texts, edges] = [document.createTreeWalker(element, NodeFilter.SHOW_TEXT), []];
  while (texts.nextNode()) {
    for (let index = 0; index < texts.currentNode.length; index++) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + 1);
      edges.push([range.toString(), range.getBoundingClientRect().left]);
    }
  }
  return edges;
}"""


def test_a_waiting_file_appears_without_a_reload(collect, watch):
    collector = collect()
    page = watch(collector, hurries=False)
    expect(page.locator("#state")).to_have_text("Healthy")
    collector.send("access", 37)
    cells = [re.compile(text) for text in ["/logs/access.log", "^37$", "KiB$", r"^(in \d|now)"]]
    expect(page.locator("#outputs td")).to_have_text(cells)
    expect(page.locator("#figures")).to_contain_text("37 events")
    assert "NaN" not in page.locator("main").inner_html()


def test_a_failing_file_shows_its_reason_and_html_in_a_tag_stays_text(collect, watch, hdfs):
    collector = collect(id="<b>hdfs</b>", namenode=hdfs, path="/blocked/${tag}.log")
    page, tag = watch(collector), "<img src=x onerror=alert(1)>"
    collector.send("a", 1)
    collector.flush()
    expect(page.locator("#outputs")).to_contain_text("1 written")
    # The file that was just written is in the way of this folder.
    collector.reload(path="/blocked/a.log/${tag}.log")
    collector.wait_for_log("reloaded the conf")
    collector.send(tag, 1)
    collector.flush()

    expect(page.locator("#state")).to_have_text("Writes are failing")
    expect(page.locator("tr.failing .path")).to_have_text(f"/blocked/a.log/{tag}.log")
    expect(page.locator("tr.failing .reason")).to_contain_text("not a directory")
    expect(page.locator("#notices")).to_contain_text("<b>hdfs</b> cannot write 1 file")
    expect(page.locator("#figures .quiet").nth(2)).to_have_text("1 event")
    expect(page.locator("img, h2 b, #notices span b")).to_have_count(0)


def test_open_rolled_files_are_all_shown_as_waiting_to_be_finished(collect, watch, hdfs):
    collector = collect(
        namenode=hdfs,
        path="/rolled/${tag}.%{index}.log",
        settings="<roll>\n interval 1h\n</roll>",
        buffer="flush_interval 0.1",
    )
    page = watch(collector)
    for number in range(30):
        collector.send(f"t{number:02}", 3)
    expect(page.locator("#outputs .more")).to_have_text(["12 of 30 open filesShow more"])
    page.get_by_role("button", name="Show more").click()

    expect(page.locator("#outputs th").first).to_have_text("Waiting to be finished")
    cells = [r"^/rolled/t\d\d\.0+\.log$", "^3$", r"^\d+ B$", r"^in (1 h|5\d min)"]
    expect(page.locator("#outputs td")).to_have_text([re.compile(it) for it in cells] * 30)
    expect(page.locator("#state")).to_have_text("Healthy")
    assert len(re.findall(r"in .* 3 .* /rolled/t\d\d\.0+\.log", collector.status())) == 30


def test_a_file_that_has_no_number_yet_says_so(collect, watch):
    collector = collect(path="/a.%{index}.log", settings="<roll>\n interval 1h\n</roll>")
    collector.send("a", 1)
    expect(watch(collector).locator(".path var")).to_have_text("number")


def test_a_right_to_left_tag_does_not_reorder_its_path(collect, watch):
    collector = collect(path="/logs/${tag}/2026/01.log")
    collector.send("\u05d0\u05d1.7", 1)
    collector.send("x\u202ey", 1)
    paths = watch(collector).locator(".path")
    expect(paths).to_have_count(2)
    for path in paths.all():
        edges = [edge for text, edge in path.evaluate(LEFT_EDGES) if text.isascii()]
        assert edges == sorted(set(edges)), path.inner_text()


def test_the_chart_has_the_first_events_of_a_collector(collect, watch):
    collector = collect(rest="<source>\n @type sample\n tag a\n size 500\n rate 1\n</source>")
    page = watch(collector)
    expect(page.locator("#outputs")).to_contain_text("/logs/a.log")
    assert page.request.get(f"{collector.url}status.json").json()["history"][0]["received"] == 0
    points = page.locator("#rates .received polyline").get_attribute("points").split()
    zero = page.locator("#rates line").first.get_attribute("y1")
    assert float(points[0].split(",")[1]) < float(zero)


def test_the_written_tile_is_the_end_of_the_chart_after_a_reload(collect, watch, hdfs):
    collector = collect(namenode=hdfs, path="/tile/a.log", buffer="flush_mode immediate")
    page = watch(collector)
    collector.send("a", 5000)
    expect(page.locator("#outputs")).to_contain_text("5,000 written")
    page.wait_for_function("() => latest.history.at(-2).written === 5000")
    # An output of another name counts from nothing, so the total falls.
    collector.reload(id="renamed")
    expect(page.locator("#outputs h2")).to_have_text([re.compile("^renamed")])
    collector.kill()
    expect(page.locator("#state")).to_have_text("No answer")

    def number(text):
        return float(text.rstrip("K")) * (1000 if text.endswith("K") else 1)

    tile = number(page.locator("#figures strong").nth(1).inner_text())
    most = number(page.locator("#rates text").nth(2).text_content())
    zero, _, top = (float(it.get_attribute("y1")) for it in page.locator("#rates line").all())
    end = float(page.locator("#rates .written polyline").get_attribute("points").split(",")[-1])
    assert tile > 0 and abs(most * (zero - end) / (zero - top) - tile) < tile / 100


def test_a_tailed_file_shows_its_lag_and_its_gap_and_its_name_stays_text(tmp_path, collect, watch):
    page = watch(collect(rest=TAIL.format(folder=tmp_path)))
    log = tmp_path / "<img src=x onerror=alert(1)>.txt"
    log.write_text("a whole line\nunfinished")
    expect(page.locator("#tails td")).to_have_text([str(log), "13", "10 B"])
    expect(page.locator("#state")).to_have_text("Healthy")

    log.write_text("refilled\n")
    expect(page.locator("#state")).to_have_text("Lines are missing")
    expect(page.locator("tr.gap code")).to_have_text(str(log))
    expect(page.locator("tr.gap")).to_contain_text("at least 10 B")
    expect(page.locator("#notices")).to_contain_text("<i>files</i> has found 1 gap")
    expect(page.locator("img, i")).to_have_count(0)


def test_an_unreadable_file_comes_first_of_many_and_they_fit_a_phone(tmp_path, collect, watch):
    page = watch(collect(rest=TAIL.format(folder=tmp_path)), on_phone=True)
    for number in range(29):
        (tmp_path / f"{'long' * 30}{number}.txt").write_text("unfinished")
    # Not even root can read a link to itself.
    (tmp_path / "loop").symlink_to("loop")
    expect(page.locator("#state")).to_have_text("Lines are missing")
    expect(page.locator("#tails .more")).to_contain_text("12 of 30 files")
    expect(page.locator("#tails tbody tr").first).to_contain_text("symbolic links")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#tails tbody tr")).to_have_count(30)
