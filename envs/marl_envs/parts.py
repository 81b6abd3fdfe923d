"""The named observation fields that a network reads from `inputs.parts`."""

from __future__ import annotations

from collections.abc import Iterator

from marl_envs.codec.resize import common_parts
from marl_envs.spec import Part, TeamSpec

OTHER = "other"  # the part that joins the columns which no name covers for all agents


def segments(spec: TeamSpec) -> Iterator[Part]:
    """Yield the observation fields that all agents share, and the columns between them as `OTHER`."""
    start = 0
    for part in common_parts(spec):
        if part.start > start:
            yield Part(OTHER, 0, "obs", start, part.start)
        if part.stop > part.start >= start:
            yield part
        start = max(start, part.stop)
    if spec.obs_size > start:
        yield Part(OTHER, 0, "obs", start, spec.obs_size)


def part_shapes(spec: TeamSpec) -> dict[str, tuple[int, ...]]:
    """Map each name in `inputs.parts` to its shape for one agent."""
    shapes: dict[str, tuple[int, ...]] = {}
    for part in segments(spec):
        columns = part.stop - part.start + sum(shapes.get(part.name, ()))
        shapes[part.name] = part.shape if len(part.shape) > 1 else (columns,)
    return shapes | {image.name: image.shape for image in spec.obs_images}
