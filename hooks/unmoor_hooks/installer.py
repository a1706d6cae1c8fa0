"""Copies the hooks beside Nova or Cinder, checks that copy, or removes it. `unmoor hook` runs this file.

It needs no pip, which distributions forbid or whose directory `python3 -s` leaves out. It imports the rest of the
package only to check it, and then gets the copy that the service would get.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import importlib.util
import json
import shutil
import sys
import sysconfig
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
PACKAGE = "unmoor_hooks"
SERVICES = ("nova", "cinder")
# Nova loads a compute driver only from beneath its own `nova.virt`.
NOVA_LINK = "virt/unmoor.py"
NOVA_LINK_TEXT = "from unmoor_hooks.nova_driver import UnmoorDriver  # noqa: F401\n"


class Fault(Exception):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.fix = fix


def fingerprint(service: str, package: Path = SOURCE) -> str:
    """Tells one version of a service's hook from another. src/doctor/shipped-hooks.ts works it out the same way."""
    others = tuple(f"{other}_" for other in SERVICES if other != service)
    files = sorted(path for path in package.glob("*.py") if not path.name.startswith(others))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def locate(package: str) -> Path | None:
    importlib.invalidate_caches()
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else None


def copy_beside(home: Path) -> Path:
    """Copies the package, and links it into Nova. `home` is the service's own package."""
    copy = _place_of_copy(home)
    if copy.resolve() != SOURCE:
        copy.mkdir(exist_ok=True)
        copy.chmod(0o755)
        for source in SOURCE.glob("*.py"):
            _write(copy / source.name, source.read_bytes())
        for path in list(copy.glob("*.py")):
            if not (SOURCE / path.name).exists():
                path.unlink()
        shutil.rmtree(copy / "__pycache__", ignore_errors=True)
    if home.name == "nova":
        _write(home / NOVA_LINK, NOVA_LINK_TEXT.encode())
    return copy


def _place_of_copy(home: Path) -> Path:
    # An editable install can make a package importable without the directory that holds it.
    is_searched = any(Path(entry) == home.parent for entry in sys.path)
    return (home.parent if is_searched else Path(sysconfig.get_path("purelib"))) / PACKAGE


def _write(path: Path, content: bytes) -> None:
    """A service that starts meanwhile reads the old file or the new, never half of one."""
    draft = path.with_suffix(".new")
    draft.write_bytes(content)
    draft.chmod(0o644)
    draft.replace(path)


def install(home: Path) -> str:
    copy = copy_beside(home)
    _require_current(home)
    return f"the hook is installed in {copy}"


def check(home: Path) -> str:
    service = home.name
    found = _require_current(home)
    try:
        version = importlib.import_module(f"{service}.version").version_string()
        misfits = importlib.import_module(f"{PACKAGE}.{service}_fit").find_misfits_offline()
    except Exception as error:
        fix = f"Check that {service.title()} is fully installed. If it is, upgrade unmoor."
        raise Fault(f"the hook cannot be loaded: {error!r}", fix) from error
    if misfits:
        fix = f"Upgrade unmoor, or use {service.title()}'s own driver."
        raise Fault(f"the hook does not fit {service.title()} {version}: {'; '.join(misfits)}", fix)
    return f"the hook in {found} fits {service.title()} {version}"


def _require_current(home: Path) -> Path:
    """The copy that the service would import, if it is this unmoor's."""
    service = home.name
    again = f"unmoor hook install {service}"
    found = locate(PACKAGE)
    if not found:
        raise Fault("the hook is not installed", again)
    if service == "nova" and not (home / NOVA_LINK).exists():
        raise Fault(f"the hook is not installed: there is no {home / NOVA_LINK}", again)
    if fingerprint(service, found) == fingerprint(service):
        return found
    stale = f"the hook in {found} is from another version of unmoor"
    if found == _place_of_copy(home):
        raise Fault(stale, again)
    raise Fault(f"{stale}, and hides any copy beside {service.title()}", f"Delete that directory, then run: {again}")


def remove(home: Path) -> str:
    """Nova and Cinder can share one copy. Only Nova leaves a sign that it uses it."""
    copy = _place_of_copy(home)
    nova = locate("nova")
    if home.name == "nova":
        (home / NOVA_LINK).unlink(missing_ok=True)
        if copy.exists() and locate("cinder"):
            return f'the hook is removed. {copy} stays for Cinder, until "unmoor hook remove cinder"'
    elif nova and (nova / NOVA_LINK).exists():
        return f"{copy} stays, because Nova's hook is in it too"
    if copy.is_symlink():
        copy.unlink()
    elif copy.exists() and copy.resolve() != SOURCE:
        shutil.rmtree(copy)
    other = locate(PACKAGE)
    return f"the hook is removed, but Python finds another copy in {other}" if other else "the hook is removed"


def _outcome(action: str, service: str) -> dict[str, str]:
    home = locate(service)
    if not home:
        return {"state": "skipped", "message": f"{sys.executable} has no {service.title()}"}
    try:
        return {"state": "ok", "message": {"install": install, "check": check, "remove": remove}[action](home)}
    except Fault as fault:
        return {"state": "fail", "message": str(fault), "fix": fault.fix}
    except OSError as error:
        fix = "Run this as root. If that directory is read-only, run it where the image is built."
        return {"state": "fail", "message": f"{error.filename}: {error.strerror}", "fix": fix}


if __name__ == "__main__":
    # Python puts a script's directory first, where `client` and `files` could hide the service's own modules.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != SOURCE]
    with contextlib.redirect_stdout(sys.stderr):
        outcome = _outcome(*sys.argv[1:])
    print(json.dumps(outcome))
