"""The names that Keras keeps private and that the toolkit needs. Try a new Keras against this file first."""

from __future__ import annotations

from typing import Any


def sublayers(layer: Any) -> list[Any]:
    """List a layer and all the layers within it."""
    return list(layer._flatten_layers())


def clear_losses(layer: Any) -> None:
    """Forget what `add_loss` was given in earlier calls of a layer and its sublayers."""
    layer._clear_losses()


def honour_freezing(layer: Any) -> None:
    """Make the variables of frozen layers untrainable. Keras marks only its own wrappers of them."""
    for variable in layer.non_trainable_variables:
        variable.value._trainable = False
