"""The client that sets up the demo and the tests' clusters."""

import json
from types import SimpleNamespace
from unittest import mock

import pytest

from nats_balance.demo.jetstream import JetStream
from nats_balance.demo.servers import LocalClusterError

STEP_DOWN = "STREAM.LEADER.STEPDOWN.S"


def failing_once(error_code):
    replies = [{"error": {"err_code": error_code}}, {"success": True}]
    request = mock.AsyncMock(side_effect=[SimpleNamespace(data=json.dumps(reply)) for reply in replies])
    return JetStream(SimpleNamespace(request=request))


@pytest.mark.parametrize("error_code", [10008, 10009, 10041])
async def test_a_request_that_meets_an_election_is_repeated(error_code):
    assert await failing_once(error_code).insist(STEP_DOWN) == {"success": True}


async def test_a_bad_request_is_not_repeated():
    with pytest.raises(LocalClusterError, match="10003"):
        await failing_once(10003).insist(STEP_DOWN)


@pytest.mark.parametrize(
    ("subject", "error_code"), [("CONSUMER.DURABLE.CREATE.S.c", 10059), ("CONSUMER.DELETE.S.c", 10014)]
)
async def test_a_request_waits_until_the_meta_leader_knows_a_new_asset(subject, error_code):
    assert await failing_once(error_code).insist(subject) == {"success": True}
