"""What a server says of its own health."""

import aiohttp

NO_ANSWER = "no answer"


async def health_error(server):
    """Empty while /healthz passes."""
    try:
        url, timeout = f"{server.monitor_url}/healthz", aiohttp.ClientTimeout(total=5)
        async with aiohttp.request("GET", url, timeout=timeout) as response:
            return (await response.json(content_type=None)).get("error", "")
    except (aiohttp.ClientError, TimeoutError):
        return NO_ANSWER
