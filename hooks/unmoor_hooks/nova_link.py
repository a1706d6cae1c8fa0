"""Adds `nova/virt/unmoor.py`, since Nova loads a compute driver only from beneath its own `nova.virt`."""

from __future__ import annotations

import argparse
import importlib.util
import sys
from pathlib import Path

MODULE = "from unmoor_hooks.nova_driver import UnmoorDriver  # noqa: F401\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="unmoor-link-nova", description=__doc__)
    parser.add_argument("--remove", action="store_true", help="take the file away again")
    remove = parser.parse_args().remove
    nova = importlib.util.find_spec("nova")
    if not nova or not nova.origin:
        sys.exit(f"{sys.executable} has no Nova. Install unmoor-hooks with the Python that runs nova-compute.")
    path = Path(nova.origin).parent / "virt" / "unmoor.py"
    try:
        if remove:
            path.unlink(missing_ok=True)
        else:
            path.write_text(MODULE)
            path.chmod(0o644)
    except OSError as error:
        sys.exit(f"cannot change {path}: {error.strerror}")
    print(f"Removed {path}" if remove else f"Added {path}. In nova.conf, set compute_driver = unmoor.UnmoorDriver")


if __name__ == "__main__":
    main()
