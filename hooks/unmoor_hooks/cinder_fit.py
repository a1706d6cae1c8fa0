"""Checks at start that Cinder's PowerMax driver still has what the hook overrides, calls and reads."""

from __future__ import annotations

import dis
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

POWERMAX = "cinder.volume.drivers.dell_emc.powermax"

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


def find_misfits_offline() -> list[str]:
    """The same check of each of the hook's drivers, on instances whose constructors have not called the array."""
    pkgutil.resolve_name("cinder.objects:register_all")()
    mixin = importlib.import_module("unmoor_hooks.cinder_driver")._QueuedDeletes
    common = _unconnected_common()
    stocks = [super(mixin, object.__new__(driver)) for driver in mixin.__subclasses__()]
    return sorted({misfit for stock in stocks for misfit in find_misfits(stock, common)})


def _unconnected_common() -> Any:
    """A PowerMaxCommon with those attributes that the hook reads, if its constructor would have set them."""
    common_class = pkgutil.resolve_name(f"{POWERMAX}.common:PowerMaxCommon")
    values = {
        "utils": pkgutil.resolve_name(f"{POWERMAX}.utils:PowerMaxUtils")(),
        "rest": pkgutil.resolve_name(f"{POWERMAX}.rest:PowerMaxRest")(),
        "failover": False,
        "failedover": False,
    }
    common = object.__new__(common_class)
    for step in dis.get_instructions(inspect.unwrap(common_class.__init__)):
        if step.opname == "STORE_ATTR" and step.argval in values:
            setattr(common, step.argval, values[step.argval])
    return common


def _misfits(owner: Any, signatures: dict[str, str]) -> Iterator[str]:
    for name, expected in signatures.items():
        try:
            found = " ".join(inspect.signature(attrgetter(name)(owner)).parameters)
        except (AttributeError, TypeError):
            yield f"it has no method {name}"
            continue
        if not f"{found} ".startswith(f"{expected} "):
            yield f"{name} takes ({found}), not ({expected})"
