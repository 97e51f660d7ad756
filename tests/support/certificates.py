"""Throwaway certificates, made with the openssl command."""

import ssl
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


def client_context(authority: Certificate | None, own: Certificate | None = None) -> ssl.SSLContext:
    """With no authority, it takes any server."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority:
        context.load_verify_locations(authority.path)
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if own:
        context.load_cert_chain(own.path, own.key_path)
    return context


class Site:
    """An authority, a certificate from it for servers on loopback, and one for clients."""

    def __init__(self, directory: Path) -> None:
        self.authority = make_certificate(directory, "authority")
        self.server = make_certificate(directory, "server", self.authority, "IP:127.0.0.1")
        self.client = make_certificate(directory, "client", self.authority)

    def serving(self, mode: str = "enforcing", client_auth: str = "none") -> dict[str, object]:
        return {
            "tls.test.mode.enable": False,
            "tls.server.mode": mode,
            "tls.server.certPath": self.server.path,
            "tls.server.keyPath": self.server.key_path,
            "tls.server.need.client.auth": client_auth,
            "tls.server.authClient": True,
            "tls.server.trustCertPath": self.authority.path,
        }

    def dialling(self, with_certificate: bool = True) -> dict[str, object]:
        own = {"tls.client.certPath": self.client.path, "tls.client.keyPath": self.client.key_path}
        trust = {"tls.client.authServer": True, "tls.client.trustCertPath": self.authority.path}
        return {**trust, **(own if with_certificate else {})}

    def context(self, with_certificate: bool = True) -> ssl.SSLContext:
        return client_context(self.authority, self.client if with_certificate else None)
