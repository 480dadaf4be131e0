"""What a person is doing on the page survives its refreshes, and old figures are marked as such."""

import re

from playwright.sync_api import expect


def selected(page):
    return page.evaluate("() => getSelection().toString()")


def test_figures_go_on_updating_beside_a_selection_also_over_a_restart(collect, watch):
    collector = collect()
    collector.send("access", 37)
    page = watch(collector)
    page.locator("#outputs h2").dblclick(position={"x": 8, "y": 8})
    word = selected(page)
    assert word.startswith("hdfs")

    collector.restart()
    collector.send("access", 5)
    expect(page.locator("#outputs .counts")).to_contain_text("37 recovered5 received")
    expect(page.locator("#figures")).to_contain_text("42 events")
    assert selected(page) == word


def test_a_selected_path_stays_selected_when_rows_come_before_it(collect, watch):
    collector = collect()
    collector.send("b", 1)
    page = watch(collector)
    page.locator(".path").select_text()
    # In an outage the files are due together, and so in the order of their names.
    collector.send("a", 1)
    expect(page.locator(".path")).to_have_count(2)
    collector.flush()
    expect(page.locator(".path")).to_have_text(["/logs/a.log", "/logs/b.log"])
    assert selected(page) == "/logs/b.log"


def test_focus_a_click_and_the_scroll_of_a_table_survive_a_refresh(collect, watch):
    collector = collect()
    for number in range(30):
        collector.send(f"{'long' * 30}{number}", 1)
    page = watch(collector, on_phone=True)
    button, table = page.locator("#outputs button"), page.locator("#inputs .table")

    def refresh_with(received):
        collector.send("long", 1)
        expect(page.locator("#outputs .counts")).to_contain_text(f"{received} received")

    expect(page.locator("#outputs .more")).to_contain_text("12 of 30 waiting files")
    page.get_by_role("link", name="JSON").focus()
    page.keyboard.press("Tab")
    expect(button).to_be_focused()
    table.evaluate("table => table.scrollLeft = 40")
    refresh_with(31)
    expect(page.locator("#inputs td").nth(2)).to_have_text("31")
    expect(button).to_be_focused()
    assert table.evaluate("table => table.scrollLeft") == 40

    button.hover()
    page.mouse.down()
    refresh_with(32)
    page.mouse.up()
    expect(page.locator("#outputs tbody tr")).to_have_count(31)
    page.keyboard.press("Enter")
    expect(page.locator("#outputs tbody tr")).to_have_count(12)


def test_a_stopped_collector_leaves_a_readable_page_with_the_age_of_its_answer(collect, watch):
    collector = collect()
    collector.send("access", 37)
    page = watch(collector)
    collector.kill()
    expect(page.locator("#state")).to_have_text("No answer")
    expect(page.locator("#notices")).to_contain_text(re.compile(r"answered [1-9]\d* s ago, at \d"))
    expect(page.locator("#figures")).to_contain_text("37 events")
    expect(page.locator("main")).to_have_css("opacity", "1")

    collector.start()
    expect(page.locator("#state")).to_have_text("Healthy")
    expect(page.locator("#notices")).to_be_empty()
