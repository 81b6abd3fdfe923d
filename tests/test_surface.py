from tests.surface import recorded, surface


def test_nothing_public_is_gone_or_moved():
    assert recorded() - surface() == set()


def test_what_is_public_was_made_so_on_purpose():
    assert surface() - recorded() == set(), "give it an underscore, or run `make reference`"
