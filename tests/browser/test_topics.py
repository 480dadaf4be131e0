"""The topics of a Kafka source. Only the report is made up, since a real one needs a broker."""

from playwright.sync_api import expect

KAFKA = {
    "group": "<b>g</b>",
    "topics": [
        {"name": "calm", "partitions": 2, "assigned": 2, "lag": 0},
        {"name": "busy", "partitions": 6, "assigned": 3, "lag": 1200},
    ],
    "error": None,
    "at_least_once": "no rights",
    "is_waiting_for_room": True,
    "missed_messages": 7,
    "last_gap": None,
}


def test_each_topic_has_its_lag_and_the_furthest_behind_comes_first(collect, watch):
    def add_topics(route):
        report = route.fetch().json()
        report["inputs"][0]["kafka"] = KAFKA
        route.fulfill(json=report)

    page = watch(collect())
    page.route("**/status.json", add_topics)
    card = page.locator("#topics")
    expect(card.locator("td")).to_have_text(["busy", "3 of 6", "1,200", "calm", "2 of 2", "0"])
    for text in [
        "Kafka group <b>g</b>",
        "1,200 messages behind",
        "at least once",
        "paused",
        "7 missed",
    ]:
        expect(card).to_contain_text(text)
    page.unroute_all(behavior="ignoreErrors")
