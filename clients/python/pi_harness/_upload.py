"""Uploads a git working tree. The server makes the snapshot from the list of files."""

import contextlib
import hashlib
import os
import stat
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path

from pi_harness import api
from pi_harness._secret import holds_credentials
from pi_harness._transport import HarnessError, Transport

_CHUNK = 1 << 20
# A call takes 3 MiB, so a batch that has reached this still has room for its last item.
_BATCH_BYTES, _BATCH_ITEMS = 3 << 19, 4096
# A call takes 65,536 names in all its paths, and no path has more than 256.
_BATCH_NAMES = 65_000


def upload(transport: Transport, repository: Path) -> api.Source:
    # Paths are bytes from here on, since making a Path for each file takes longer than reading it.
    root = _git(os.fsencode(repository), "rev-parse", "--show-toplevel").removesuffix(b"\n")
    nested: list[bytes] = []
    withheld: set[bytes] = set()
    uploader = _Uploader(transport)
    files, below = [], b"/"
    for name in sorted(_files(root, nested, withheld), key=lambda name: name.split(b"/")):
        # Git still lists the files of a folder that a symlink has replaced. They would be read through the link.
        if not name.startswith(below) and (entry := uploader.add_file(root, name)):
            files.append(entry)
            below = name + b"/"
    uploader.flush()
    if withheld:
        names = sorted(os.fsdecode(os.path.relpath(path, root)) for path in withheld)
        warnings.warn(f"these uncommitted files hold credentials and are not uploaded: {names}", stacklevel=3)
    snapshot = ""
    for batch in _batches(files):
        request = api.BuildSnapshotRequest(snapshot=snapshot, files=batch)
        snapshot = transport.call("/v1/blobs:buildSnapshot", api.BuildSnapshotResponse, request).snapshot
    # A nested repository is uploaded as plain files, so the tree no longer matches any commit.
    return api.Source(snapshot=snapshot, checkout=None if nested else _checkout(root, withheld))


def _git(folder: bytes, *arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", os.fsdecode(folder), *arguments], capture_output=True, check=False)
    if done.returncode != 0:
        why = done.stderr.decode(errors="replace").strip()
        raise HarnessError(f"cannot read {os.fsdecode(folder)} as a git working tree: {why}")
    return done.stdout


def _files(root: bytes, nested: list[bytes], withheld: set[bytes]) -> Iterator[bytes]:
    """Yields what git tracks or would add, in submodules and other repositories too. It lists those in nested.

    New files of credentials go in withheld instead.
    """
    withheld.update(path for name in _new_files(root) if holds_credentials(path := root + b"/" + name))
    for listed in _git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(b"\0")[:-1]:
        name = listed.removesuffix(b"/")
        path = root + b"/" + name
        if os.access(path + b"/.git", os.F_OK) and not os.path.islink(path):
            nested.append(path)
            yield from (name + b"/" + inner for inner in _files(path, nested, withheld))
        elif path not in withheld:
            yield name


def _new_files(root: bytes) -> list[bytes]:
    """Lists the untracked and the newly staged. A file that was only moved is in the history already."""
    untracked = _git(root, "ls-files", "-z", "--others", "--exclude-standard")
    added = ("--cached", "--ita-visible-in-index", "--find-renames=100%", "--diff-filter=A")
    return (untracked + _git(root, "diff", "--name-only", "-z", *added)).split(b"\0")[:-1]


def _checkout(root: bytes, withheld: set[bytes]) -> api.Checkout:
    """Names the commit and the branch that the task starts from, and the files that differ from it."""
    commit = _git(root, "rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--").decode().strip()
    status = _git(root, "--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    changed = (record[3:] for record in status.split(b"\0")[:-1])
    uncommitted = [_path_text(name) for name in changed if root + b"/" + name not in withheld]
    branch = _path_text(_git(root, "branch", "--show-current").removesuffix(b"\n"))
    return api.Checkout(path=_path_text(root), commit=commit, ref=branch, uncommitted=uncommitted)


def _path_text(path: bytes) -> str:
    """The API takes a path that is not UTF-8, or starts with a quote, in quotes and with escapes."""
    if not path.startswith(b'"'):
        with contextlib.suppress(UnicodeDecodeError):
            return path.decode()
    return '"' + "".join(f"\\x{byte:02x}" for byte in path) + '"'


def _batches(files: list[api.TreeEntry]) -> Iterator[list[api.TreeEntry]]:
    start = size = names = 0
    for end, file in enumerate(files, 1):
        size += len(file.name) + len(file.target) + 40 * len(file.blobs)
        names += file.name.count(b"/") + 1
        if size >= _BATCH_BYTES or names >= _BATCH_NAMES or end - start == _BATCH_ITEMS or end == len(files):
            yield files[start:end]
            start, size, names = end, 0, 0


class _Uploader:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._batch: dict[bytes, bytes] = {}
        self._size = 0

    def add(self, data: bytes) -> bytes:
        digest = hashlib.sha256(data).digest()
        self._batch[digest] = data
        self._size += len(data)
        if self._size >= _BATCH_BYTES or len(self._batch) >= _BATCH_ITEMS:
            self.flush()
        return digest

    def flush(self) -> None:
        call, asked = self._transport.call, api.FindMissingBlobsRequest(hashes=list(self._batch))
        if missing := call("/v1/blobs:findMissing", api.FindMissingBlobsResponse, asked).hashes:
            blobs = [api.Blob(hash=digest, data=self._batch[digest]) for digest in missing]
            call("/v1/blobs:put", api.PutBlobsResponse, api.PutBlobsRequest(blobs=blobs))
        self._batch, self._size = {}, 0

    def add_file(self, root: bytes, name: bytes) -> api.TreeEntry | None:
        """Returns None for what is gone or cannot be kept."""
        path = root + b"/" + name
        try:
            mode = os.lstat(path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISLNK(mode):
            return api.TreeEntry(name=name, kind="ENTRY_KIND_SYMLINK", target=os.readlink(path))
        if not stat.S_ISREG(mode):
            return None
        size, blobs = 0, []
        with open(path, "rb") as file:
            length = os.fstat(file.fileno()).st_size
            # Asking for more than there is would allocate a whole chunk for each small file.
            while chunk := file.read(min(_CHUNK, length - size)):
                size += len(chunk)
                blobs.append(self.add(chunk))
        mode = 0o755 if mode & 0o100 else 0o644
        return api.TreeEntry(name=name, kind="ENTRY_KIND_FILE", mode=mode, size=size, blobs=blobs)
