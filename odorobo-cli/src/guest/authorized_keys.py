"""Adds and revokes the keys of `ssh_authorized_keys`. It runs in the guest, as root.

Standard input has the lines to add and the fingerprints to revoke, and standard output gets the
outcome, both as JSON. cloud-init's own code says which accounts and files have these keys.
"""

import base64
import binascii
import hashlib
import json
import os
import pwd
import re
import sys
from pathlib import Path
from typing import Any, Optional

STATUS = Path("/run/cloud-init/status.json")
ENABLED = Path("/run/cloud-init/enabled")

# A key's data follows its type, and starts with the length of the type's name.
KEY = re.compile(rb"(?:ssh-|ecdsa-)\S*\s+(AAAA[A-Za-z0-9+/]*)")


class Accounts:
    """The accounts to which cloud-init gives the keys of meta-data."""

    def __init__(self) -> None:
        from cloudinit import ssh_util, stages, util
        from cloudinit.distros import ug_util

        init = stages.Init(ds_deps=[])
        config = init.cfg
        users, _ = ug_util.normalize_users_groups(config, init.distro)
        self.default_user, _ = ug_util.extract_default(users)
        self.redirected = [name for name, user in users.items() if user.get("ssh_redirect_user")]
        self.takes_keys = util.get_cfg_option_bool(config, "allow_public_ssh_keys", True)
        self.root_is_disabled = util.get_cfg_option_bool(config, "disable_root", True)
        self.root_options = config.get("disable_root_opts", ssh_util.DISABLE_USER_OPTS)

        # The user may have been deleted since.
        if self.default_user and not look_up(self.default_user):
            self.default_user = None

    def logins(self) -> list[str]:
        """Those that the keys log in to. In the others they only print a refusal."""
        names = [self.default_user] if self.default_user else []
        if not self.root_is_disabled and "root" not in names:
            names.append("root")
        return names

    def with_keys(self) -> list[pwd.struct_passwd]:
        names = ["root", self.default_user, *self.redirected]
        accounts = [look_up(name) for name in names if name]
        return [account for account in accounts if account]


def look_up(name: str) -> Optional[pwd.struct_passwd]:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def is_too_early() -> bool:
    """Whether cloud-init has yet to get past its stage that installs keys."""
    if not STATUS.exists():
        return ENABLED.exists()
    return not json.loads(STATUS.read_bytes())["v1"]["init"]["finished"]


def key_files(account: pwd.struct_passwd) -> list[Path]:
    """The files in which sshd looks for the account's keys, and the one that is its default."""
    from cloudinit import ssh_util

    settings = ssh_util.parse_ssh_config_map(ssh_util.DEF_SSHD_CFG)
    patterns = settings.get("authorizedkeysfile", "") + " %h/.ssh/authorized_keys"
    paths = ssh_util.render_authorizedkeysfile_paths(patterns, account.pw_dir, account.pw_name)
    return [Path(path) for path in paths if os.path.isfile(path)]


def has_any_key(line: bytes, fingerprints: set[str]) -> bool:
    match = KEY.search(line)
    if not match or line.lstrip().startswith(b"#"):
        return False
    try:
        key = base64.b64decode(match[1] + b"==")
    except binascii.Error:
        return False
    digest = base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip("=")
    return f"SHA256:{digest}" in fingerprints


def remove_keys(path: Path, fingerprints: set[str]) -> None:
    """Edits the file in place, which keeps its owner, its mode and its SELinux label."""
    lines = path.read_bytes().splitlines(keepends=True)
    kept = [line for line in lines if not has_any_key(line, fingerprints)]
    if kept != lines:
        with path.open("r+b") as file:
            file.write(b"".join(kept))
            file.truncate()


def revoke(fingerprints: set[str], accounts: Accounts) -> list[str]:
    """Returns the other accounts that have one of the keys."""
    for account in accounts.with_keys():
        for path in key_files(account):
            remove_keys(path, fingerprints)

    others = []
    for account in pwd.getpwall():
        lines = (line for path in key_files(account) for line in path.read_bytes().splitlines())
        if any(has_any_key(line, fingerprints) for line in lines):
            others.append(account.pw_name)
    return others


def add(lines: list[str], accounts: Accounts) -> None:
    from cloudinit.config import cc_ssh

    if not accounts.takes_keys:
        raise ValueError("its cloud-config has `allow_public_ssh_keys: false`")
    if accounts.default_user:
        # The user could point a link at a file that only root may write.
        folder = Path(pwd.getpwnam(accounts.default_user).pw_dir, ".ssh")
        for path in (folder, folder / "authorized_keys"):
            if path.is_symlink():
                raise ValueError(f"{path} is a link")
    cc_ssh.apply_credentials(
        lines, accounts.default_user, accounts.root_is_disabled, accounts.root_options
    )


def change(request: dict[str, list[str]]) -> dict[str, Any]:
    if is_too_early():
        return {"outcome": "too_early"}
    accounts = Accounts()
    others = []
    try:
        if request["revoke"]:
            others = revoke(set(request["revoke"]), accounts)
        if request["add"]:
            add(request["add"], accounts)
    finally:
        # A reset of the guest must not bring a key back.
        os.sync()
    return {"outcome": "done", "logins": accounts.logins(), "others": others}


def main() -> None:
    try:
        answer = change(json.load(sys.stdin))
    except Exception as error:
        answer = {"outcome": "failed", "cause": str(error)}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
