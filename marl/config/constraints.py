"""The key `limits`, as users write it and as runs store it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from marl.config.metric import GAIN, number_text
from marl_envs.limits import Limit

_FORMS = "Give the most that its mean may be, such as 25, or {above: 25, share: 0.05}."


def limit_text(limit: Limit) -> str:
    """Put a limit into words, such as `at most 25` or `above 25 in at most 5% of episodes`."""
    if limit.share is None:
        return f"at most {number_text(limit.above, 6)}"
    return f"above {number_text(limit.above, 6)} in at most {number_text(100 * limit.share)}% of episodes"


def limited_key(name: str, limit: Limit) -> str:
    """Give the key, in an evaluation's row of metrics, of the number that a limit bounds."""
    return f"eval_info_{name}" if limit.share is None else f"eval_share_over_{name}"


def goal_texts(row: Mapping[str, float], limits: Mapping[str, Limit]) -> list[str]:
    """Describe an evaluation's gain and costs, such as `+12 over the baseline` and `cost 3 (limit 5)`."""
    texts = [f"{number_text(row[GAIN], 3, '+')} over the baseline"] if GAIN in row else []
    for name, limit in limits.items():
        value = row.get(limited_key(name, limit))
        if value is None:
            continue
        standing = "limit" if value <= limit.bound else "OVER the limit of"
        if limit.share is None:
            texts.append(f"{name} {number_text(value, 3)} ({standing} {number_text(limit.above, 6)})")
        else:
            share = number_text(100 * limit.share)
            texts.append(f"{name} above {number_text(limit.above, 6)} in {value:.0%} ({standing} {share}%)")
    return texts


def _parsed(given: Any) -> dict[str, Limit]:
    if not isinstance(given, Mapping):
        raise ValueError(f"got {given!r:.60}. Name a number in the env's `info`, as in {{cost: 25}}.")
    return dict(_named_limits(given, ""))


def _named_limits(given: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Limit]]:
    """Yield each limit with its name, which is dotted for a nested `info`. A null removes a limit."""
    for key, value in given.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping) and value and not value.keys() & {"above", "share"}:
            yield from _named_limits(value, f"{name}.")
        elif value is not None:
            yield name, _limit(name, value)


def _limit(name: str, value: Any) -> Limit:
    if isinstance(value, Limit):
        return value
    if _is_number(value):
        return Limit(float(value))
    is_share = isinstance(value, Mapping) and value.keys() == {"above", "share"}
    if not (is_share and all(map(_is_number, value.values()))):
        raise ValueError(f"the limit on '{name}' is {value!r:.60}. {_FORMS}")
    if not 0 <= value["share"] < 1:
        raise ValueError(f"the share of '{name}' is {value['share']}. Give a fraction, such as 0.05 for 5%.")
    return Limit(float(value["above"]), float(value["share"]))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf


def _written(limits: dict[str, Limit]) -> dict[str, Any]:
    return {
        name: limit.above if limit.share is None else {"above": limit.above, "share": limit.share}
        for name, limit in limits.items()
    }


Limits = Annotated[dict[str, Limit], PlainValidator(_parsed), PlainSerializer(_written)]
