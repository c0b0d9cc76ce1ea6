"""How large a reply over a leaf link is expected to be."""

import pytest

from nats_balance.transport import pages, wire
from nats_balance.transport.errors import ReadError
from nats_balance.transport.system.leaf_links import LeafLinks


def behind_a_link(max_payload):
    links = LeafLinks()
    links.survey({name: wire.Varz(name, max_payload=max_payload) for name in ("hub", "leaf")}, "hub")
    return links


def holding(streams, consumers):
    return wire.Jsz("leaf", 0, 0, accounts=1, streams=streams, consumers=consumers)


@pytest.mark.parametrize("page", [pages.GROUPS, pages.CONSUMER_CONFIGS])
def test_consumers_count_only_for_a_request_that_lists_them(page):
    links, totals = behind_a_link(8192), holding(streams=1, consumers=700)

    assert links.estimate("leaf", pages.STREAMS, totals) < 8192
    with pytest.raises(ReadError, match="leaf link"):
        links.estimate("leaf", page, totals)


def test_a_small_reply_of_a_quiet_poll_does_not_undo_what_a_lost_full_one_has_shown():
    links, totals = behind_a_link(8192), holding(streams=1, consumers=70)
    links.note_reply("leaf", pages.GROUPS, links.estimate("leaf", pages.GROUPS, totals), received=None)
    links.note_reply("leaf", pages.STREAMS, links.estimate("leaf", pages.STREAMS, totals), received=500)

    with pytest.raises(ReadError, match="leaf link"):
        links.estimate("leaf", pages.GROUPS, totals)


def test_a_first_request_of_its_kind_expects_names_that_zip_as_badly_as_in_the_others():
    links, totals = behind_a_link(8192), holding(streams=20, consumers=0)
    assert links.estimate("leaf", pages.STREAM_CONFIGS, totals) < 8192

    links.note_reply("leaf", pages.GROUPS, links.estimate("leaf", pages.GROUPS, totals), received=6000)

    with pytest.raises(ReadError, match="leaf link"):
        links.estimate("leaf", pages.STREAM_CONFIGS, totals)
