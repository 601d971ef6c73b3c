"""Recognises files of credentials. The names are those of internal/files/secret."""

import fnmatch
import os
import re
import stat

_NAMES = """.env .env.* .env-* .env_* *.env *.env.* .envrc .dev.vars .netrc _netrc .dockercfg .pgpass .git-credentials
    .pypirc .htpasswd .vault-token .vault_pass* id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk master.key
    kubeconfig *.kubeconfig *.p12 *.pfx *.jks *.keystore *.ppk *.kdbx *.tfstate *.tfstate.backup *.tfvars *.tfvars.json
    credentials credentials.json client_secret*.json secrets.json secrets.yaml secrets.yml secrets.toml"""
_NAME = re.compile("|".join(fnmatch.translate(pattern) for pattern in _NAMES.split()))
# A template shows which settings there are, and code may be named after the file that it reads.
_HARMLESS_PART = re.compile(
    r"(^|[._-])(example|sample|template|tmpl|dist|defaults|schema|[mc]?js|jsx|m?ts|tsx|py|go|rb|rs|java|md)($|[._-])"
)
_BACKUP_ENDING = re.compile(r"(\.(bak|backup|old|orig|save|local|\d+)|~)+$")
_PRIVATE_KEY = re.compile(rb"-----BEGIN[ A-Z0-9]{0,30}PRIVATE KEY( BLOCK)?-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}")
_DOCKER_LOGIN = re.compile(rb'"(auth|identitytoken|password)"\s*:\s*"[^"$]')
# A larger file is judged by its name alone.
_MAX_BYTES = 1 << 20


def holds_credentials(path: bytes) -> bool:
    """Goes by a regular file's name, or by a private key or a registry's login in its text."""
    try:
        info = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    if not stat.S_ISREG(info.st_mode):
        return False
    name = os.fsdecode(os.path.basename(path)).lower()
    if not _HARMLESS_PART.search(name) and (_NAME.match(name) or _NAME.match(_BACKUP_ENDING.sub("", name))):
        return True
    if info.st_size > _MAX_BYTES:
        return False
    with open(path, "rb") as file:
        text = file.read()
    if name == ".npmrc" and b":_" in text and b"${" not in text:
        return True
    if name.endswith(".json") and _DOCKER_LOGIN.search(text.partition(b'"auths"')[2]):
        return True
    return _PRIVATE_KEY.search(text) is not None
