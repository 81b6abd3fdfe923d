"""Which column of a table holds what."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from marl.errors import InputError
from marl_envs.errors import nearest

_MASK = re.compile(r"(?:action_mask|avail_actions|legal)[ _.\[]?(\d+)\]?")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The options for a table, as `marl.import_dataset` describes them.

    Attributes:
        info: The columns of `record_info`. `found_in` fills in this, `masks` and `readings`.
        masks: One column for each choice, with 1 where it was allowed.
        readings: The observation.
    """

    time: tuple[str, ...] = ()
    agent: str | None = None
    action: tuple[str, ...] = ()
    reward: str | None = None
    episode: str | None = None
    terminated: str | None = None
    ignore: tuple[str, ...] = ()
    time_format: str | None = None
    continuous: bool = False
    skip_bad_rows: bool = False
    info: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()
    readings: tuple[str, ...] = ()

    @property
    def needed(self) -> set[str]:
        """The names by which the header is recognised."""
        return set(
            map(folded, [*(self.time or ["time"]), *(self.action or ["action"]), self.reward or "reward"])
        )

    def found_in(self, header: Sequence[str], record_info: Sequence[str]) -> Columns:
        """Give each column of a `header` its role, under the name that the header has for it."""
        spelt = {folded(name): name for name in header}
        taken: dict[str, str] = {}

        def column(option: str, name: str) -> str:
            if folded(name) not in spelt:
                raise InputError(
                    f"there is no column '{name}'.{nearest(name, header)} Name the right one with {option}. "
                    f"The columns are: {', '.join(header[:50])}."
                )
            found = spelt[folded(name)]
            if found in taken:
                raise InputError(
                    f"the column '{found}' is given to {taken[found]} and to {option}. Keep one."
                )
            taken[found] = option
            return found

        def optional(role: str, name: str | None) -> str | None:
            is_there = role in spelt and spelt[role] not in taken and role not in given
            return column(f"--{role}", name or role) if name or is_there else None

        given = {folded(name) for name in (self.agent, self.episode, self.terminated) if name}
        roles = replace(
            self,
            ignore=tuple(column("--ignore", name) for name in self.ignore),
            time=tuple(column("--time", name) for name in self.time or ["time"]),
            action=tuple(column("--action", name) for name in self.action or ["action"]),
            reward=column("--reward", self.reward or "reward"),
            info=tuple(column("record_info", name) for name in record_info),
            agent=optional("agent", self.agent),
            episode=optional("episode", self.episode),
            terminated=optional("terminated", self.terminated),
        )
        if "truncated" in spelt and spelt["truncated"] not in taken and not roles.episode:
            raise InputError(
                "the column 'truncated' would be read as an observation. Number the episodes in a column, "
                "and name that with --episode."
            )
        rest = [name for name in header if name not in taken and folded(name) != "truncated"]
        masks = {int(match[1]): name for name in rest if (match := _MASK.fullmatch(folded(name)))}
        readings = tuple(name for name in rest if name not in masks.values())
        if not readings:
            raise InputError(
                "no column is left for the observation. Add the readings that the agents act on."
            )
        return replace(roles, masks=tuple(masks[choice] for choice in sorted(masks)), readings=readings)


def folded(name: str) -> str:
    """Reduce a column's name to what matters in comparing it."""
    return unicodedata.normalize("NFC", name).strip().casefold()
