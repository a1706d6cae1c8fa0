"""Checks at start that Cinder's PowerMax driver still has what the hook overrides, calls and reads."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

# The parameters that each method must begin with. The hook passes any later ones through.
OVERRIDDEN = {
    "delete_volume": "volume",
    "delete_snapshot": "snapshot",
    "delete_group_snapshot": "context group_snapshot snapshots",
}
CALLED_ON_COMMON = {"utils.get_volumetype_extra_specs": "volume", "rest.get_array_detail": "array"}


def failed_over(common: Any) -> Any:
    """Cinder 2024.1 renamed this flag, and gave its old name to a method."""
    return getattr(common, "failedover", getattr(common, "failover", None))


def find_misfits(stock: Any, common: Any) -> list[str]:
    """`stock` is the driver without the hook's overrides, and `common` its PowerMaxCommon."""
    misfits = [*_misfits(stock, OVERRIDDEN), *_misfits(common, CALLED_ON_COMMON)]
    if not isinstance(failed_over(common), bool):
        misfits.append("it has no flag named failedover or failover")
    return misfits


def _misfits(owner: Any, signatures: dict[str, str]) -> Iterator[str]:
    for name, expected in signatures.items():
        try:
            found = " ".join(inspect.signature(attrgetter(name)(owner)).parameters)
        except (AttributeError, TypeError):
            yield f"it has no method {name}"
            continue
        if not f"{found} ".startswith(f"{expected} "):
            yield f"{name} takes ({found}), not ({expected})"
