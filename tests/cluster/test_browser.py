"""What a reader of the pages does, in a browser, on a simulated fleet."""

import re

import pytest

from bench.fleet import Fleet
from tests.support.browser import browser_page
from tests.support.pages import Site


@pytest.fixture
async def site(simulate):
    fleet = Fleet.of(5, zones="aabbc")
    for number in range(130):
        members = [number % 2, 2 + number // 2 % 2, 4]
        stream = fleet.add_stream(f"ORDERS-{number}", members, size=5000)
        stream.leader = f"nats-{4 if number % 5 == 4 else members[number % 5 // 2]}"
    return await Site.of(await simulate(fleet), checks={"replica_imbalance": {"enabled": "no"}})


@pytest.fixture
async def page(site):
    async with browser_page() as page:
        await page.goto(site.url)
        yield page


async def refreshed(page):
    """As when its tab comes to the front, which spares the test the wait."""
    await page.evaluate("refresh()")


async def kill(site, *names):
    for name in names:
        site.simulation.fleet.servers[name].dead = True
    await site.poll()


async def test_a_selection_holds_back_neither_the_verdict_nor_the_age(site, page):
    assert await page.inner_text("h1") == "Healthy"
    await page.get_by_role("heading", name="Cluster sim").select_text()
    site.simulation.tick(40)
    await page.wait_for_function("() => parseInt(document.getElementById('age').textContent) >= 40")

    await kill(site, *site.simulation.urls)

    await page.get_by_role("heading", name="Nothing reachable").wait_for()
    assert await page.evaluate("getSelection().toString().trim()") == "Cluster sim"
    assert page.complaints == []


async def test_the_focus_and_the_readers_place_stay_while_findings_grow(site, page):
    link = page.locator("#checks").get_by_role("link", name="Leaders are uneven")
    await link.focus()
    await page.evaluate("scrollBy(0, -50)")
    card = page.get_by_role("heading", name="Checks")
    before, height = (await card.bounding_box())["y"], await page.evaluate("document.body.scrollHeight")

    for stream in site.simulation.fleet.streams():
        stream.lag["nats-4"] = 5000 * (stream.leader != "nats-4")
    await site.poll()
    await refreshed(page)

    await page.get_by_role("heading", name="A replica is far behind").wait_for()
    assert await page.evaluate("document.body.scrollHeight") > height + 200
    assert await page.evaluate("document.activeElement.textContent") == "Leaders are uneven"
    assert (await card.bounding_box())["y"] == pytest.approx(before, abs=2)


async def test_a_lost_exporter_is_not_healthy_and_its_data_keeps_ageing(site, page):
    await site.stack.aclose()
    await page.get_by_text("The exporter does not answer").wait_for()
    assert await page.inner_text("h1") == "Not known"
    await page.wait_for_function("() => parseInt(document.getElementById('age').textContent) >= 6")


async def test_search_keeps_what_is_typed_and_pages_through_its_matches(site, page):
    search = page.get_by_role("searchbox")
    await search.fill("orders")
    await refreshed(page)
    await search.press("Enter")
    await page.get_by_role("heading", name="130 streams").wait_for()
    await page.get_by_role("link", name="Next").first.click()
    await page.get_by_text("Page 2 of 2").first.wait_for()
    await refreshed(page)
    assert await page.locator("tbody tr").count() == 30

    await search.fill("rs-129")
    await search.press("Enter")
    await page.get_by_role("heading", name="1 stream", exact=True).wait_for()
    assert await page.locator("tbody th").all_inner_texts() == ["APP/ORDERS-129"]
    assert page.complaints == []


async def test_from_a_finding_to_a_streams_replicas_on_a_narrow_screen(site, page):
    async def assert_fits():
        assert await page.evaluate("document.documentElement.scrollWidth") <= 320
        heights = await page.locator("main .name").evaluate_all(
            "names => names.map(name => name.offsetHeight)"
        )
        assert max(heights) < 30, "a name is broken"

    await page.set_viewport_size({"width": 320, "height": 700})
    held = [stream for stream in site.simulation.fleet.streams() if "nats-1" in stream.members]
    for stream in held:
        stream.elect("nats-4")
    await kill(site, "nats-1")
    await page.reload()
    await assert_fits()

    assert f"Short of a healthy replica: {len(held)} streams" in await page.inner_text(".effects")
    await page.get_by_role("link", name="Details: A group is short of healthy replicas").click()
    await page.get_by_role("heading", name=f"{len(held)} findings").wait_for()
    await assert_fits()
    await page.get_by_role("link", name="APP/ORDERS-77", exact=True).click()
    await page.get_by_role("heading", name="Replicas", exact=True).wait_for()

    rows = [row.split() for row in await page.locator("#replicas tbody tr").all_inner_texts()]
    assert [row[:3] for row in rows] == [
        ["nats-1", "no", "answer"],
        ["nats-2", "healthy", "5"],
        ["nats-4", "leader", "5"],
    ]
    await assert_fits()


async def test_a_total_outage_looks_worse_than_lost_quorum_and_that_is_not_put_as_a_risk(site, page):
    async def header():
        await refreshed(page)
        colour = await page.locator("header").evaluate("node => getComputedStyle(node).borderColor")
        return colour, await page.inner_text("header")

    site.simulation.fleet.meta.leader = None
    await kill(site, "nats-2", "nats-3", "nats-4")
    red, text = await header()
    assert "has lost its quorum, because nats-2, nats-3 and nats-4 are down" in text
    assert "would have no quorum" not in text
    assert await page.get_by_role("heading", name="What a loss would stop").count() == 0

    await kill(site, "nats-0", "nats-1")
    colour, text = await header()
    assert (colour, "No server answers" in text) == (red, True)
    await page.locator(".fix").get_by_role("link").click()
    await page.get_by_role("heading", name="What it means").wait_for()


async def test_a_servers_page_has_the_answers_of_both_gates(site, page):
    async def answers(name):
        await page.goto(f"{site.url}/servers/{name}")
        return [
            await page.inner_text(f"#{gate} [data-key=summary]") for gate in ("can-restart", "can-remove")
        ]

    for stream in site.simulation.fleet.streams():
        stream.members[0] = "nats-0"
        stream.elect("nats-4")
    await site.poll(6)
    assert await answers("nats-1") == [
        "Yes: nats-1 can restart.",
        "Yes: nats-1 holds no replica, and can be removed.",
    ]

    await kill(site, "nats-0")
    restart, removal = await answers("nats-4")
    assert restart == "No: without nats-4, 130 groups would lack a quorum of healthy members."
    assert removal.startswith("No: nats-4 holds 130 replicas")
    assert "Bring nats-0 back" in await page.inner_text("#can-restart")


async def test_a_move_shows_above_the_findings_on_its_own_pages_and_in_a_tab_of_events(site, page):
    stream = site.simulation.fleet.accounts["APP"]["ORDERS-0"]
    stream.replicas, stream.members = 3, [*stream.members, "nats-1"]
    site.simulation.fleet.servers["nats-3"].limit = 340_000
    await site.poll()

    await refreshed(page)
    cards = await page.locator("main > section").evaluate_all("cards => cards.map(card => card.dataset.key)")
    assert cards[:2] == ["operations", "storage_pressure"]
    for path in ("", "streams/APP/ORDERS-0", "servers/nats-1"):
        await page.goto(f"{site.url}/{path}")
        assert "APP/ORDERS-0 is moving" in await page.inner_text("[data-key=moves]")
    await page.goto(f"{site.url}/servers/nats-3")
    assert await page.locator("[data-key=moves]").count() == 0
    await page.goto(f"{site.url}/events")
    assert "The check " not in await page.inner_text(".events")
    await page.get_by_role("link", name="Moves").click()
    assert "APP/ORDERS-0 began to move" in await page.inner_text(".events")
    await page.get_by_role("link", name="Checks").click()
    assert "The check storage_pressure is" in await page.inner_text(".events")


@pytest.mark.parametrize(
    ("typed", "heading", "link", "then"),
    [
        ("APP/ORDERS-7/billing", "No stream matches, but these do", "APP/ORDERS-7/billing", "APP/ORDERS-7"),
        ("NATS-3", "No stream matches, but these do", "nats-3", "nats-3"),
        ("odrers-129", "Nothing matches", "APP/ORDERS-129", "APP/ORDERS-129"),
        ("nast-3", "Nothing matches", "nats-3", "nats-3"),
    ],
)
async def test_search_finds_consumers_and_servers_and_suggests_for_a_typo(
    site, page, typed, heading, link, then
):
    site.simulation.fleet.accounts["APP"]["ORDERS-7"].add_consumer("billing")
    await site.poll()

    await page.get_by_role("searchbox").fill(typed)
    await page.keyboard.press("Enter")

    await page.get_by_role("heading", name=heading).wait_for()
    await page.locator("#others").get_by_role("link", name=link, exact=True).click()
    await page.get_by_role("heading", name=re.compile(f"^{then.replace('/', '. ?')}$")).wait_for()


async def test_a_long_name_a_stray_slash_and_a_keyboard_all_get_there(site, page):
    name = "ORDERS_" + "EUROPE_WEST_" * 4 + "ARCHIVE"
    site.simulation.fleet.add_stream(name, [0, 2, 4]).add_consumer(name)
    for stream in site.simulation.fleet.streams():
        stream.elect(next(member for member in stream.members if member != stream.leader))
    await site.poll(3)
    await page.set_viewport_size({"width": 390, "height": 800})

    for path in ("streams/?q=europe", f"streams/APP/{name}/"):
        await page.goto(f"{site.url}/{path}")
        state = await page.locator("tr", has_text=name).locator(".badge").bounding_box()
        assert (len(name), state["x"] + state["width"] <= 390) == (62, True)
        assert await page.evaluate("document.documentElement.scrollWidth") <= 390

    await page.goto(f"{site.url}/events")
    for _ in range(30):
        await page.keyboard.press("Tab")
        if await page.evaluate("document.activeElement.textContent") == "Next →":
            break
    await page.keyboard.press("Enter")
    await page.get_by_text("Page 2 of").first.wait_for(timeout=10_000)

    assert (await page.goto(f"{site.url}/no/such/page")).status == 404
    await page.get_by_role("link", name="Status").click()
    await page.get_by_role("heading", name="Cluster sim").wait_for()
