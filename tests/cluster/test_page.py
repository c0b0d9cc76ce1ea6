"""The status page, in a browser, on the demo cluster."""

import asyncio
import os
import re
import shlex
import signal

import aiohttp
import nats
import pytest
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


async def started_demo(lab):
    """Return it, the environment that it asks for, and its commands by the paragraph."""
    demo = lab.daemon("--nats-server", lab.program, subcommand="demo")
    await demo.until_logged("Ctrl-C stops everything")
    await demo.until(lambda scrape: len(scrape.select("server_stored_message_rate")) == 5)
    blocks = re.findall(r"(?m)(?:^  nats-balance .*\n)+", demo.log)
    commands = [[shlex.split(line)[1:] for line in block.splitlines()] for block in blocks]
    return demo, dict(re.findall(r"export (\w+)=(\S+)", demo.log)), commands


async def test_the_page_follows_the_demo_from_damaged_to_repaired_to_gone(lab):
    async with browser_page() as page:
        demo, env, (looking, _, _) = await started_demo(lab)
        url = await behind_a_prefix(lab, demo.url)
        await page.goto(url)

        await page.locator(".lead", has_text="SHOP/INVOICES has a damaged copy").wait_for()
        await page.locator("#verification", has_text="1 damaged").wait_for()
        assert await page.inner_text("h1") == "Warning"
        # While the exporter verifies a stream, its own consumers count as R1 assets too.
        for expected in ("its fair share", "Zone c", "5 of 5 members healthy", "5 R1 assets", " s ago"):
            await page.locator("main", has_text=expected).wait_for()
        backgrounds = set()
        for scheme, width in (("light", 1280), ("dark", 360)):
            await page.emulate_media(color_scheme=scheme)
            await page.set_viewport_size({"width": width, "height": 800})
            assert await page.evaluate("document.documentElement.scrollWidth") <= width
            backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2
        await page.locator("section", has_text="replica_diverged").get_by_text("Step by step").click()
        await page.wait_for_url(f"{url}runbooks/replica_diverged")
        await page.get_by_text("Status", exact=True).click()

        for login in re.findall(r"nats://\S+", demo.log):
            await (await nats.connect(login)).close()
        assert [(await run_cli(*command, env=env)).code for command in looking] == [1, 0, 1, 0]
        fix = shlex.split(await page.inner_text(".fix code"))
        repaired = await run_cli(*fix[1:], env=env, stdin="y\n")
        assert repaired.code == 0, repaired
        await page.get_by_role("heading", name="leader_imbalance").wait_for()

        for pid in re.findall(r"nats-\d (\d+)[,.]", demo.log.partition("Process ids")[2].splitlines()[0]):
            os.kill(int(pid), signal.SIGKILL)
        await page.get_by_role("heading", name="Nothing reachable").wait_for()
        assert "connection refused" in await page.inner_text(".lead")
        assert page.complaints == []
        assert all(fetched.startswith((url, "data:")) for fetched in page.fetched)

        demo.process.terminate()
        await page.get_by_text("The exporter does not answer").wait_for()


@pytest.mark.lengthy
async def test_every_fix_of_the_demo_works_and_the_page_shows_it_happen(lab):
    async with browser_page() as page:
        demo, env, (_, fixing, emptying) = await started_demo(lab)
        await page.goto(demo.url)
        running = asyncio.ensure_future(page.locator("#operations", has_text="apply is running").wait_for())

        for command in fixing:
            result = await run_cli(*command, env=env, stdin="y\n")
            assert result.code == 0, result

        await running
        await page.get_by_role("heading", name="Healthy", exact=True).wait_for()
        await page.locator("#operations").wait_for(state="detached")
        assert (await run_cli("check", env=env)).code == 0

        await page.goto(f"{demo.url}/servers/nats-4")
        assert "apply --evacuate nats-4" in await page.inner_text("#can-remove")
        for command in emptying:
            result = await run_cli(*command, env=env, stdin="y\n")
            assert result.code == 0, result
        await page.locator("#can-remove", has_text="Yes: nats-4 holds no replica").wait_for()
        await page.locator("#can-restart", has_text="Yes: nats-4 can restart").wait_for()
        assert "can-remove --server nats-4" in await page.inner_text("[data-key=replica_imbalance] .fix")
