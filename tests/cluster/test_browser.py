"""What a reader of the pages does, in a browser, on a simulated fleet."""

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
    await page.get_by_role("link", name="Next").click()
    await page.get_by_text("Page 2 of 2").wait_for()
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

    card = page.locator(
        "section", has=page.get_by_role("heading", name="A group is short of healthy replicas")
    )
    await card.get_by_role("link", name=f"and {len(held) - 4} more").click()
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
