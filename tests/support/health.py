"""What a server says of its own health."""

import aiohttp

NO_ANSWER = "no answer"
CHECKED_NOTHING = "failed to be ready for connections after 1ms: "
"""A busy server can use up its millisecond before it looks at any listener. A real failure names one."""


async def health_error(server, page="healthz"):
    """Empty while /healthz passes."""
    error = CHECKED_NOTHING
    while error == CHECKED_NOTHING:
        error = await _ask(server, page)
    return error


async def _ask(server, page):
    try:
        url, timeout = f"{server.monitor_url}/{page}", aiohttp.ClientTimeout(total=5)
        async with aiohttp.request("GET", url, timeout=timeout) as response:
            error = (await response.json(content_type=None)).get("error", "")
            return error or ("" if response.ok else f"status {response.status}")
    except (aiohttp.ClientError, TimeoutError):
        return NO_ANSWER
