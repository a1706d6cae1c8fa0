"""Adds `nova/virt/unmoor.py`, since Nova loads a compute driver only from beneath its own `nova.virt`.

It also copies this package beside Nova. That needs no pip, which distributions forbid or whose directory
`python3 -s` leaves out.
"""

from __future__ import annotations

import argparse
import importlib.util
import shutil
import sys
from pathlib import Path

MODULE = "from unmoor_hooks.nova_driver import UnmoorDriver  # noqa: F401\n"
PACKAGE = Path(__file__).resolve().parent


def _copy_package(copy: Path) -> None:
    if copy.resolve() == PACKAGE:
        return
    copy.mkdir(exist_ok=True)
    copy.chmod(0o755)
    for source in PACKAGE.glob("*.py"):
        shutil.copyfile(source, copy / source.name)
        (copy / source.name).chmod(0o644)
    print(f"Copied the hooks to {copy}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="unmoor-link-nova", description=__doc__)
    parser.add_argument("--remove", action="store_true", help="take the file away again")
    remove = parser.parse_args().remove
    nova = importlib.util.find_spec("nova")
    if not nova or not nova.origin:
        sys.exit(f"{sys.executable} has no Nova. Run this with the Python that runs nova-compute.")
    path = Path(nova.origin).parent / "virt" / "unmoor.py"
    try:
        if remove:
            path.unlink(missing_ok=True)
        else:
            _copy_package(Path(nova.origin).parent.parent / PACKAGE.name)
            path.write_text(MODULE)
            path.chmod(0o644)
    except OSError as error:
        sys.exit(f"cannot change {error.filename or path}: {error.strerror}")
    print(f"Removed {path}" if remove else f"Added {path}. In nova.conf, set compute_driver = unmoor.UnmoorDriver")


if __name__ == "__main__":
    main()
