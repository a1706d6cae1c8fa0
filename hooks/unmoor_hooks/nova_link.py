"""Installs the Nova hook where there is no `unmoor` command. Run it with the Python that runs nova-compute."""

from __future__ import annotations

import argparse
import runpy
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(prog="unmoor-link-nova", description=__doc__)
    parser.add_argument("--remove", action="store_true", help="take the driver out of Nova again")
    remove = parser.parse_args().remove
    # By its path, since an import could find an older copy of this package.
    installer = runpy.run_path(str(Path(__file__).with_name("installer.py")))
    nova = installer["locate"]("nova")
    if not nova:
        sys.exit(f"{sys.executable} has no Nova. Run this with the Python that runs nova-compute.")
    link = nova / installer["NOVA_LINK"]
    try:
        if remove:
            link.unlink(missing_ok=True)
        else:
            print(f"The hooks are in {installer['copy_beside'](nova)}")
    except OSError as error:
        sys.exit(f"cannot change {error.filename or link}: {error.strerror}")
    print(f"Removed {link}" if remove else f"Added {link}. In nova.conf, set compute_driver = unmoor.UnmoorDriver")


if __name__ == "__main__":
    main()
