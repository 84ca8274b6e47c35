import json

import msgspec
import pytest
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
    stream = b"one\ntwo and more\n3\ncut sho"

    async def chunks():
        for start in range(0, len(stream), size):
            yield stream[start : start + size]

    assert [line async for batch in wire.lines(chunks()) for line in batch] == [b"one", b"two and more", b"3"]


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_an_odd_item_leaves_its_neighbours_as_they_are(value):
    good, odd = json.dumps(value), '["\\ud800", ' + "[" * 5000 + "]" * 5001
    page = wire.PAGE.read(
        f'{{"metadata": {{"resourceVersion": "1"}}, "items": [{good}, {odd}, {good}]}}'.encode()
    )
    first, tamed, last = map(msgspec.json.decode, page.items)
    assert (first, tamed[0], last) == (value, "\ufffd", value)
