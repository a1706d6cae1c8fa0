"""What a connect reads from the kernel."""

from __future__ import annotations

import re
from pathlib import Path

BLOCK = Path("/sys/block")
WWID = re.compile(r"3([0-9a-f]{16}){1,2}|2[0-9a-f]{16}([0-9a-f]{8}){0,2}")


def _read(path: Path) -> str:
    """Empty for a device that has gone."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def wwid_of(device_path: str) -> str | None:
    """The NAA or EUI name of a map or disk, in multipath's spelling."""
    device = BLOCK / Path(device_path).resolve().name
    name = _read(device / "dm/uuid") or _read(device / "device/wwid")
    wwid = name.lower().removeprefix("mpath-").replace("naa.", "3").replace("eui.", "2")
    return wwid if WWID.fullmatch(wwid) else None


def is_quarantined(wwid: str) -> bool:
    return any(_read(name) == f"unmoor-quarantine-{wwid}" for name in BLOCK.glob("dm-*/dm/name"))


def lacks_map(device_path: str) -> bool:
    """Whether this is a bare disk, though its volume has other paths."""
    name = _read(BLOCK / Path(device_path).resolve().name / "device/wwid")
    return bool(name) and sum(_read(other) == name for other in BLOCK.glob("sd*/device/wwid")) > 1
