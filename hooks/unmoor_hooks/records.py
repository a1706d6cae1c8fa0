"""The host's record of each volume. Raising its generation is what stops a late detach from taking a live disk."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict, cast

from unmoor_hooks.files import file_name, locked, write_json, write_link

FORMAT = 1
FIELDS: dict[str, type | tuple[type, ...]] = {
    "volume": str,
    "wwid": (str, type(None)),
    "generation": int,
    "state": str,
    "instances": dict,
}


class Record(TypedDict):
    format: int
    volume: str
    wwid: str | None
    generation: int
    connectedAt: int
    state: str
    # Each instance that uses the volume, with the generation at which it last connected.
    instances: dict[str, int]


class RecordError(Exception):
    """A record that cannot be trusted, and so is not overwritten."""


def now_ms() -> int:
    return int(time.time() * 1000)


class Records:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def read(self, volume: str) -> Record:
        """A volume that was never recorded has generation 0."""
        return _load(self._path(volume)) or Record(
            format=FORMAT, volume=volume, wwid=None, generation=0, connectedAt=0, state="detached", instances={}
        )

    def owner(self, wwid: str) -> Record | None:
        """The record of the volume that last connected with this WWID."""
        return _load(self._directory / "wwids" / file_name(wwid))

    def connect(self, volume: str, instance: str, *, multiattach: bool) -> bool:
        """Supersedes every earlier detach. Says whether the instance had the volume already."""
        with self._editing(volume) as record:
            users = record["instances"] if record["state"] == "connected" else {}
            record["generation"] += 1
            record["connectedAt"] = now_ms()
            record["state"] = "connected"
            # Cinder gives any other volume to one instance at a time, so an earlier user has left unrecorded.
            record["instances"] = {**(users if multiattach else {}), instance: record["generation"]}
            return instance in users

    def claim(self, volume: str, wwid: str) -> float:
        """Gives the WWID to this volume, and the time at which a detach last acted on it."""
        with self._editing(volume) as record, locked(self._wwid_lock(wwid)) as acted_at:
            record["wwid"] = wwid
            write_link(self._directory / "wwids" / file_name(wwid), f"../volumes/{self._path(volume).name}")
            return acted_at

    def acted_at(self, wwid: str) -> float:
        with locked(self._wwid_lock(wwid)) as acted_at:
            return acted_at

    def leave(self, volume: str, instance: str) -> None:
        """Takes the instance off the record, when no detach by unmoor will do so."""
        if not self._path(volume).exists():
            return
        with self._editing(volume) as record:
            record["instances"].pop(instance, None)
            if not record["instances"]:
                record["state"] = "detached"

    @contextmanager
    def _editing(self, volume: str) -> Iterator[Record]:
        with locked(self._directory / "locks" / f"volume-{file_name(volume)}"):
            record = self.read(volume)
            before = json.dumps(record)
            yield record
            if json.dumps(record) != before:
                write_json(self._path(volume), record)

    def _path(self, volume: str) -> Path:
        return self._directory / "volumes" / f"{file_name(volume)}.json"

    def _wwid_lock(self, wwid: str) -> Path:
        return self._directory / "locks" / f"wwid-{file_name(wwid)}"


def _load(path: Path) -> Record | None:
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != FORMAT:
            raise RecordError(f"{path} has format {record['format']}, and this hook reads format {FORMAT}")
        for field, kind in FIELDS.items():
            if not isinstance(record[field], kind):
                raise TypeError(field)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise RecordError(f"{path} is not a volume record: {error!r}") from error
    return cast(Record, record)
