"""A zip archive of test data, checked by its directory alone."""

import stat
import zipfile
from pathlib import PurePosixPath

from qagent_mlflow.errors import InputError, SetupFault
from qagent_mlflow.judge.blob import ZipBlob
from qagent_mlflow.judge.formats.folder import Folder, is_clutter, leaves_folder, refuse_lfs_pointer

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED = 0x1
# A pointer is three lines: a version, a SHA-256 and a size. Only members that long are unpacked.
_POINTER_SIZES = range(120, 145)


class Archive:
    def __init__(self, folder: Folder, name: str) -> None:
        self.path = folder.blob(name).path
        try:
            with zipfile.ZipFile(self.path) as archive:
                members = archive.infolist()
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
            raise InputError(
                f"{self.path} is not a whole zip archive ({error}). Download or copy it again."
            ) from None
        for member in members:
            if leaves_folder(member.filename):
                raise InputError(
                    f"{self.path} holds {member.filename!r}, a path that leaves its folder. "
                    "Make the archive again, with relative paths."
                )
        self._members = {_plain(member.filename): member for member in members if not member.is_dir()}

    def names(self) -> list[str]:
        return [name for name in self._members if not is_clutter(name)]

    def blob(self, name: str) -> ZipBlob:
        member = self._members.get(_plain(name))
        if member is None:
            alike = [other for other in self.names() if other.lower().endswith(f"/{name.lower()}")]
            hint = f" (it has {alike[0]!r})" if alike else ""
            raise InputError(f"{self.path} has no {name!r}{hint}. Add the file, or correct its name.")
        where = f"{name} in {self.path}"
        if stat.S_ISLNK(member.external_attr >> 16):
            raise InputError(f"{where} is a link. Make the archive again, with the file itself.")
        if member.flag_bits & _ENCRYPTED or member.compress_type not in _METHODS:
            raise InputError(
                f"{where} is encrypted or compressed in a way that qagent cannot read. Zip it again with "
                "the default compression and no password."
            )
        blob = ZipBlob(self.path, member.filename, member.file_size, member.CRC)
        if blob.size in _POINTER_SIZES:
            try:
                with blob.open() as stream:
                    refuse_lfs_pointer(stream.read(), where)
            except SetupFault as error:
                raise InputError(str(error)) from None
        return blob


def _plain(name: str) -> str:
    return str(PurePosixPath(name.replace("\\", "/")))
