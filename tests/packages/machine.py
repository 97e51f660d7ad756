"""A machine to install on, in namespaces, which leaves no trace on this one. See `boot`.

Under root its users are real, so the kernel checks every permission. Anyone else has just one uid
to give: its root is then fakeroot, and its users are that uid under other numbers.
"""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

# In CI these tests get only the processor time that the others leave.
DEADLINE_S = 600
HAS_REAL_USERS = os.geteuid() == 0
_NAMESPACES = ("--mount", "--net", "--pid")
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "LC_ALL": "C"}


class Machine(ExitStack):
    def __init__(self, directory, media):
        super().__init__()
        self.directory = directory
        (directory / "root").mkdir()
        user = () if HAS_REAL_USERS else ("--user", "--map-root-user")
        boot = (Path(__file__).with_name("boot"), directory / "root", media)
        self._outer = self.enter_context(
            subprocess.Popen(
                ["unshare", *user, *_NAMESPACES, "--kill-child", *boot],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                umask=0o022,
            )
        )
        assert self._outer.stdout.readline() == b"up\n"
        self._first = child_of(self._outer.pid)

    def path(self, inside):
        """A file of the machine, as seen from here."""
        return Path(f"/proc/{self._first}/root{inside}")

    def account(self, user):
        """The user's uid, gid and home."""
        entries = (line.split(":") for line in self.path("/etc/passwd").read_text().splitlines())
        return next((entry[2], entry[3], entry[5]) for entry in entries if entry[0] == user)

    def start(self, *command, user="root", environment=(), **options):
        uid, gid, home = self.account(user)
        enter = ["nsenter", f"--target={self._first}", *_NAMESPACES]
        if HAS_REAL_USERS:
            enter += ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
        else:
            enter += ["--user", "--preserve-credentials"]
            if user == "root":
                enter += ["env", "FAKEROOTDONTTRYCHOWN=1", "fakeroot-tcp"]
            else:
                enter += ["unshare", f"--map-user={uid}", f"--map-group={gid}"]
        variables = _ENVIRONMENT | {"HOME": home} | dict(environment)
        options = {"umask": 0o022, "stdin": subprocess.DEVNULL} | options
        return subprocess.Popen([*enter, *command], env=variables, text=True, **options)

    def run(self, *command, user="root"):
        """What the command prints. It must succeed."""
        process = self.start(*command, user=user, stdout=subprocess.PIPE)
        output, _ = process.communicate(timeout=DEADLINE_S)
        assert process.returncode == 0, f"{command}: {output}"
        return output


def child_of(pid):
    return int(subprocess.check_output(["pgrep", f"--parent={pid}"]))
