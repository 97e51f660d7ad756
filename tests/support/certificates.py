"""Throwaway certificates, made with the openssl command."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Certificate:
    path: Path
    key_path: Path


def make_certificate(
    directory: Path, name: str, issuer: Certificate | None = None, names: str = ""
) -> Certificate:
    """An authority, unless it has an issuer. `names` is a subjectAltName."""
    made = Certificate(directory / f"{name}.pem", directory / f"{name}.key")
    command: list[str | Path] = [
        *("openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
        *("-out", made.path, "-keyout", made.key_path),
    ]
    if issuer:
        command += ["-CA", issuer.path, "-CAkey", issuer.key_path]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    if names:
        command += ["-addext", f"subjectAltName={names}"]
    subprocess.run(command, check=True, capture_output=True)
    return made
