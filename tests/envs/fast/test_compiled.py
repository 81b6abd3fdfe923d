"""The machine code that Numba keeps on disk."""

import importlib
import sys

from marl_envs.fast import compiled

RULES = """
from cached_units import DAMAGE
from marl_envs.fast.compiled import compiled

@compiled
def hit(health):
    return health - DAMAGE
"""


def test_kept_code_is_used_until_a_constant_in_another_file_changes(tmp_path, monkeypatch):
    (tmp_path / "cached_rules.py").write_text(RULES)
    monkeypatch.syspath_prepend(tmp_path)

    def start_afresh(damage):
        (tmp_path / "cached_units.py").write_text(f"DAMAGE = {damage}")
        compiled._fingerprint.cache_clear()
        hit = importlib.import_module("cached_rules").hit
        health = hit(100)
        del sys.modules["cached_rules"], sys.modules["cached_units"]
        return health, bool(hit.stats.cache_hits)

    assert [start_afresh(damage) for damage in (1, 1, 30)] == [(99, False), (99, True), (70, False)]
