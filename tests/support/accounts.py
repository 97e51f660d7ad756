"""Accounts, their signatures, and the plain_acl.yml that lists them."""

import base64
import hmac
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Account:
    key: str
    secret: str

    @classmethod
    def named(cls, key: str) -> "Account":
        return cls(key, f"s3cret-of-{key}")

    def entry(self, **rules: object) -> dict[str, Any]:
        """For the list of accounts. It also has the client library's names for its settings."""
        return {"accessKey": self.key, "secretKey": self.secret, **rules}

    def as_setting(self) -> str:
        return json.dumps(self.entry())

    def sign(self, fields: dict[str, str], body: bytes) -> dict[str, str]:
        fields = fields | {"AccessKey": self.key}
        text = "".join(fields[key] for key in sorted(fields)).encode() + body
        digest = hmac.digest(self.secret.encode(), text, "sha1")
        return fields | {"Signature": base64.b64encode(digest).decode()}


OPERATOR = Account.named("operator")


def write_rules(
    path: Path, *entries: dict[str, Any], addresses: Sequence[str] = ()
) -> dict[str, object]:
    """Writes these accounts and OPERATOR, an admin. Returns the settings that put them in force."""
    accounts = [OPERATOR.entry(admin=True), *entries]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"globalWhiteRemoteAddresses": addresses, "accounts": accounts}))
    return {"aclEnable": True, "aclFile": path}
