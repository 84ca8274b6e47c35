import pytest

from taintwise_server.backends.provider_ids import resemble


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("aws:///us-east-1a/i-1", "aws://us-east-1a/i-1/", True),
        ("aws:///us-east-1a/i-1", "aws:///i-1", True),
        ("aws:///us-east-1a/i-1", "i-1", True),
        ("azure:///groups/MC_x/sets/a/machines/0", "azure:///groups/mc_x/sets/a/machines/0", True),
        ("azure:///groups/x/sets/a/machines/0", "azure:///groups/x/sets/b/machines/0", False),
        ("gce://project/zone-a/node", "gce://project/zone-b/node", False),
        ("hcloud://123", "hrobot://123", False),
        ("test://a/b", "test://a", False),
        ("", "test://a", False),
        ("", "", False),
    ],
)
def test_spellings_of_one_id_resemble_each_other_and_other_ids_do_not(one, other, same):
    assert resemble(one, other) is resemble(other, one) is same
