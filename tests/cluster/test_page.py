"""The status page, in a browser, on the demo cluster."""

import os
import re
import signal

import aiohttp
from aiohttp import web

from tests.support.browser import browser_page
from tests.support.exporter import run_cli
from tests.support.proxy import start_proxy


async def behind_a_prefix(lab, upstream):
    async def forward(request):
        async with aiohttp.request(
            "GET", f"{upstream}/{request.match_info['rest']}", params=request.query
        ) as response:
            headers = {
                name: response.headers[name]
                for name in ("Content-Type", "Content-Security-Policy")
                if name in response.headers
            }
            return web.Response(body=await response.read(), status=response.status, headers=headers)

    return f"http://{await start_proxy(lab, forward, prefix='/tools/nats')}/tools/nats/"


async def test_the_page_follows_the_demo_from_sick_to_mended_to_gone(lab):
    async with browser_page() as page:
        demo = lab.daemon("--nats-server", lab.program, "--stall-every", "0", subcommand="demo")
        await demo.until_logged("Ctrl-C stops everything")
        await demo.until_ready()
        url = await behind_a_prefix(lab, demo.url)
        await page.goto(url)

        assert await page.inner_text("h1") == "Warning"
        text = await page.inner_text("main")
        for expected in (
            "its fair share",
            "nats-balance plan",
            "Zone c",
            "5 of 5 members healthy",
            "SHOP/ORDERS",
            "1 R1 asset",
            " s ago",
        ):
            assert expected in text
        backgrounds = set()
        for scheme, width in (("light", 1280), ("dark", 360)):
            await page.emulate_media(color_scheme=scheme)
            await page.set_viewport_size({"width": width, "height": 800})
            assert await page.evaluate("document.documentElement.scrollWidth") <= width
            backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2
        await page.locator("section", has_text="leader_imbalance").get_by_text("Runbook").click()
        await page.wait_for_url(f"{url}runbooks/leader_imbalance")
        await page.get_by_text("Status", exact=True).click()

        # The commands exactly as the demo prints them.
        targets = dict(re.findall(r"export (\w+)=(\S+)", demo.log))
        printed = [line.split()[1:] for line in demo.log.splitlines() if line.startswith("  nats-balance ")]
        await demo.until(lambda scrape: len(scrape.select("server_stored_message_rate")) == 5)
        codes = [(await run_cli(*command, env=targets)).code for command in printed[:-1]]
        assert codes in ([1, 0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 1, 0, 0])
        applied = await run_cli(*printed[-1], "--pace", "0", env=targets, stdin="y\n")
        assert applied.code == 0, applied
        await page.get_by_role("heading", name="leader_imbalance").wait_for(state="detached")

        for pid in re.findall(r"nats-\d (\d+)[,.]", demo.log.partition("Process ids")[2].splitlines()[0]):
            os.kill(int(pid), signal.SIGKILL)
        await page.get_by_role("heading", name="Nothing reachable").wait_for()
        assert "connection refused" in await page.inner_text("main")
        assert page.complaints == []
        assert all(fetched.startswith((url, "data:")) for fetched in page.fetched)

        demo.process.terminate()
        await page.get_by_text("The exporter does not answer").wait_for()
