import asyncio
import json
from unittest.mock import Mock

import msgspec
import pytest
from aiohttp import StreamReader
from hypothesis import given, settings
from hypothesis import strategies as st

from taintwise_server.kube import wire

VALUES = st.recursive(
    st.text('[]{}"\\u\U0001f600d8'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("[}"), inner),
    max_leaves=8,
)


@pytest.mark.parametrize("size", [1, 2, 3, 100])
async def test_lines_do_not_depend_on_how_the_stream_is_cut(size):
    text = b"one\ntwo and more\n3\ncut sho"
    stream = StreamReader(Mock(), limit=2, loop=asyncio.get_running_loop())  # a buffer shorter than the lines
    for start in range(0, len(text), size):
        stream.feed_data(text[start : start + size])
    stream.feed_eof()

    assert [line async for line in wire.lines(stream)] == [b"one", b"two and more", b"3"]


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_an_odd_item_leaves_its_neighbours_as_they_are(value):
    good, odd = json.dumps(value), '["\\ud800", ' + "[" * 5000 + "]" * 5001
    page = wire.PAGE.read(
        f'{{"metadata": {{"resourceVersion": "1"}}, "items": [{good}, {odd}, {good}]}}'.encode()
    )
    first, tamed, last = map(msgspec.json.decode, page.items)
    assert (first, tamed[0], last) == (value, "\ufffd", value)
