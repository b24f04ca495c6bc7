"""Checks on the built-in optimizers' settings."""

from typing import Any

_NON_NEGATIVE = (
    "lr",
    "lr_decay",
    "eps",
    "momentum",
    "weight_decay",
    "initial_accumulator_value",
    "alpha",
    "momentum_decay",
)
_UNSUPPORTED = ("capturable", "differentiable")


def checked(**settings: Any) -> dict[str, Any]:
    """Returns `settings`. `foreach` and `fused` pass with any value, as each rule has one implementation."""
    for name in _NON_NEGATIVE:
        if name in settings and not settings[name] >= 0:
            raise ValueError(f"{name} must be at least 0, got {settings[name]}")
    if "betas" in settings and not (len(settings["betas"]) == 2 and all(0 <= beta < 1 for beta in settings["betas"])):
        raise ValueError(f"betas must be two numbers in [0, 1), got {settings['betas']}")
    for name in _UNSUPPORTED:
        if settings.get(name):
            raise NotImplementedError(f"Pullback's optimizers do not support {name}=True")
    return settings
