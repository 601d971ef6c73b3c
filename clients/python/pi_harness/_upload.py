"""Turns a git working tree into a snapshot, as proto/piharness/v1/snapshot.proto defines one."""

import hashlib
import os
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pi_harness import api
from pi_harness._transport import HarnessError, Transport

_CHUNK = 1 << 20
# A call takes 3 MiB, so a batch that has reached this still has room for its last chunk.
_BATCH_BYTES, _BATCH_BLOBS = 3 << 19, 4096
_FILE, _FOLDER, _SYMLINK = 1, 2, 3

_Folder = dict[bytes, "_Folder"]


def upload(transport: Transport, repository: Path) -> api.Source:
    # Paths are bytes from here on, since making a Path for each file takes longer than reading it.
    root = _git(os.fsencode(repository), "rev-parse", "--show-toplevel").removesuffix(b"\n")
    tree: _Folder = {}
    for path in _files(root):
        folder = tree
        for name in path.split(b"/"):
            folder = folder.setdefault(name, {})
    uploader = _Uploader(transport)
    # The root is one blob, however large.
    entries = b"".join(uploader.entries(root, tree))
    snapshot = uploader.add(entries).hex() if entries else ""
    uploader.flush()
    return api.Source(snapshot=snapshot)


def _git(folder: bytes, *arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", os.fsdecode(folder), *arguments], capture_output=True, check=False)
    if done.returncode != 0:
        why = done.stderr.decode(errors="replace").strip()
        raise HarnessError(f"cannot read {os.fsdecode(folder)} as a git working tree: {why}")
    return done.stdout


def _files(root: bytes) -> Iterator[bytes]:
    """Yields what git tracks or would add, in submodules and nested repositories too."""
    for listed in _git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(b"\0")[:-1]:
        name = listed.removesuffix(b"/")
        path = root + b"/" + name
        if os.access(path + b"/.git", os.F_OK) and not os.path.islink(path):
            yield from (name + b"/" + inner for inner in _files(path))
        else:
            yield name


class _Uploader:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._batch: dict[bytes, bytes] = {}
        self._size = 0

    def add(self, data: bytes) -> bytes:
        digest = hashlib.sha256(data).digest()
        self._batch[digest] = data
        self._size += len(data)
        if self._size >= _BATCH_BYTES or len(self._batch) >= _BATCH_BLOBS:
            self.flush()
        return digest

    def flush(self) -> None:
        call, asked = self._transport.call, api.FindMissingBlobsRequest(hashes=list(self._batch))
        if missing := call("/v1/blobs:findMissing", api.FindMissingBlobsResponse, asked).hashes:
            blobs = [api.Blob(hash=digest, data=self._batch[digest]) for digest in missing]
            call("/v1/blobs:put", api.PutBlobsResponse, api.PutBlobsRequest(blobs=blobs))
        self._batch, self._size = {}, 0

    def entries(self, folder: bytes, tree: _Folder) -> Iterator[bytes]:
        for name in sorted(tree):
            if entry := self._entry(folder + b"/" + name, tree[name]):
                yield _bytes_field(1, _bytes_field(1, name) + entry)

    def _entry(self, path: bytes, children: _Folder) -> bytes:
        """Returns a TreeEntry less its name, or nothing for what is gone or cannot be kept."""
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            return b""
        mode = status.st_mode
        if stat.S_ISLNK(mode):
            return _int_field(2, _SYMLINK) + _bytes_field(6, os.readlink(path))
        if stat.S_ISDIR(mode):
            blobs = b"".join(_bytes_field(5, self.add(part)) for part in _parts(self.entries(path, children)))
            return blobs and _int_field(2, _FOLDER) + _int_field(3, 0o755) + blobs
        if not stat.S_ISREG(mode):
            return b""
        size, blobs = 0, b""
        with open(path, "rb") as file:
            length = os.fstat(file.fileno()).st_size
            # Asking for more than there is would allocate a whole chunk for each small file.
            while chunk := file.read(min(_CHUNK, length - size)):
                size, blobs = size + len(chunk), blobs + _bytes_field(5, self.add(chunk))
        return _int_field(2, _FILE) + _int_field(3, 0o755 if mode & 0o100 else 0o644) + _int_field(4, size) + blobs


def _parts(entries: Iterator[bytes]) -> Iterator[bytes]:
    part = bytearray()
    for entry in entries:
        if part and len(part) + len(entry) > _CHUNK:
            yield bytes(part)
            part.clear()
        part += entry
    if part:
        yield bytes(part)


# A tree needs only these two of protobuf's encodings, which is no reason to depend on it.
def _int_field(number: int, value: int) -> bytes:
    return bytes([number << 3]) + _varint(value) if value else b""


def _bytes_field(number: int, value: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
