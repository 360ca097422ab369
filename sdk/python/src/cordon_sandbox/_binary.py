"""Finds the binary that was installed with this package."""

import csv
import os
from pathlib import Path

from .errors import UnavailableError


def installed_binary() -> str:
    """Never searches PATH, where a command could have put one."""
    name = "cordon.exe" if os.name == "nt" else "cordon"
    site = Path(__file__).absolute().parent.parent
    candidates = []
    for record in site.glob("cordon_sandbox-*.dist-info/RECORD"):
        rows = csv.reader(record.read_text(encoding="utf-8").splitlines())
        candidates += [site / row[0] for row in rows if row and Path(row[0]).name == name]
    candidates.append(site / "bin" / name)  # pip install --target moves it here, and leaves the record wrong
    for candidate in candidates:
        if candidate.is_file():
            return os.path.realpath(candidate)
    raise UnavailableError("the package's cordon binary is missing", "install cordon-sandbox again, or give binary=")
