from tests.surface import recorded, surface


def test_nothing_public_is_gone_or_moved():
    now = surface()
    assert [line for line in recorded() - now if line.partition(" of ")[0] not in now] == []


def test_what_is_public_was_made_so_on_purpose():
    assert surface() - recorded() == set(), "give it an underscore, or run `make reference`"
