"""Replace several things in a folder together: write them aside, and then move them in while no other run can."""

import random
import shutil
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from pyarrow import fs

from evalspark._core.errors import InputError
from evalspark._core.signals import uninterrupted
from evalspark._io.access import TRIAL
from evalspark._io.files import (
    common_name,
    copy_permissions,
    failure_explained,
    is_object_store,
    link_followed,
    locate,
    make_folder,
    put,
)

# Spark and Arrow skip names that start with an underscore.
_STAGING, _LOCK = "_evalspark-staging-", "_evalspark-lock-"
_LOCK_WAIT_SECONDS = 60


class StagedFolder:
    """A local or remote folder, and this run's staging folder inside it."""

    def __init__(self, path: str) -> None:
        self.path = common_name(path)
        self._system, self._inside = locate(self.path)
        with failure_explained("write to", path):
            is_file = self._system.get_file_info(self._inside).is_file
        if is_file:
            raise InputError(f"The output {path} is a file. Name a folder.")
        run = uuid.uuid4().hex
        self.staging, self._lock = _STAGING + run, _LOCK + run

    def entries(self) -> list[fs.FileInfo]:
        """What the folder holds, apart from any run's work in progress."""
        with failure_explained("list", self.path):
            entries = self._list(self._inside)
        return [entry for entry in entries if not entry.base_name.startswith((_STAGING, _LOCK, TRIAL))]

    @contextmanager
    def staged(self) -> Iterator[None]:
        """The staging folder exists for this block, however it ends."""
        try:
            # Taking the lock now shows, before hours of work, that it can be had.
            with self.locked():
                make_folder(self._system, f"{self._inside}/{self.staging}")
            yield
        finally:
            with uninterrupted(), suppress(OSError):
                self._system.delete_dir(f"{self._inside}/{self.staging}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """No other run changes the folder during this block, and Ctrl-C waits for its end."""
        try:
            with failure_explained("write to", self.path):
                self._take_lock()
                with uninterrupted():
                    yield
        finally:
            with uninterrupted(), suppress(OSError):
                self._system.delete_file(f"{self._inside}/{self._lock}")

    def _take_lock(self) -> None:
        """Object stores have no locks, so put down a marker, and take it back if another run's is there too."""
        make_folder(self._system, self._inside)
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            put(self._system, f"{self._inside}/{self._lock}", b"")
            names = (entry.base_name for entry in self._list(self._inside))
            others = [name for name in names if name.startswith(_LOCK) and name != self._lock]
            if not others:
                return
            self._system.delete_file(f"{self._inside}/{self._lock}")
            if time.monotonic() >= deadline:
                raise InputError(f"Another run is writing to {self.path}. If none is, delete {others[0]} there.")
            time.sleep(random.SystemRandom().uniform(0.05, 0.5))

    def delete(self, entry: fs.FileInfo) -> None:
        """Delete a file or folder. If one of its name is staged, that takes over its permissions."""
        copy_permissions(self._system, entry.path, f"{self._inside}/{self.staging}/{entry.base_name}")
        if entry.is_file:
            self._system.delete_file(link_followed(self._system, entry.path))
        else:
            self._system.delete_dir(entry.path)

    def move_in(self, name: str) -> None:
        """Move a staged file or folder to its place. Files go one by one, as object stores cannot move a folder."""
        staging = f"{self._inside}/{self.staging}"
        top = self._system.get_file_info(f"{staging}/{name}")
        entries = [top] if top.is_file else [top, *self._list(top.path, recursive=True)]
        places = {entry.path: self._inside + entry.path.removeprefix(staging) for entry in entries}
        for folder in (entry.path for entry in entries if not entry.is_file):
            make_folder(self._system, places[folder])
        if not top.is_file:
            copy_permissions(self._system, top.path, places[top.path])
        files = [entry.path for entry in entries if entry.is_file]
        # Azure cannot rename in a flat namespace. What a copy leaves behind goes with the staging folder.
        move = self._system.copy_file if is_object_store(self._system) else self._system.move
        if self._system.type_name == "local":
            # A link may lead to another disk.
            move = shutil.move
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda file: move(file, link_followed(self._system, places[file])), files))

    def _list(self, folder: str, *, recursive: bool = False) -> list[fs.FileInfo]:
        return list(self._system.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=recursive)))
