"""What is wrong with a mixer, in the words that both training and `check-mixer` use."""

from __future__ import annotations

from typing import Any


def output_fault(total: Any, leading: tuple[int, int]) -> str | None:
    """Anything but `[B, T]` would broadcast against the targets, and train to nonsense with no error."""
    if not hasattr(total, "shape"):
        return f"Its call gives {type(total).__name__}. Return one tensor, the team's value."
    if tuple(total.shape) != leading:
        return (
            f"It gives shape {tuple(total.shape)} for a batch of {leading[0]} rows and {leading[1]} steps. "
            f"It must give {leading}: one value a step, with no axis after it."
        )
    if total.dtype != "float32":
        return f"It gives {total.dtype.name} values. Cast them to float32."
    return None


def constraint_fault(mixer: Any) -> str | None:
    for weight in mixer.trainable_weights:
        if getattr(weight, "constraint", None) is not None:
            return (
                f"Its weight '{weight.name}' has a Keras constraint, which training does not apply. "
                "Constrain the value in call instead, as with tf.abs or tf.nn.softplus."
            )
    return None
