"""A disk that keeps the spelling of names and ignores it in look-ups, as APFS does: a FUSE mount over a folder."""

import errno
import functools
import os
import subprocess
import sys
import unicodedata
from contextlib import contextmanager

import pytest

STATUS = ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size")
SPACE = ("f_bavail", "f_bfree", "f_blocks", "f_bsize", "f_favail", "f_ffree", "f_files", "f_frsize", "f_namemax")


@contextmanager
def mounted(folder, names_kept_s):
    (folder / "behind").mkdir()
    if (folder / "BEHIND").exists():  # the machine's own disk is one
        yield folder / "behind"
        return
    (folder / "mount").mkdir()
    command = [sys.executable, __file__, folder / "behind", folder / "mount", str(names_kept_s)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        if not server.stdout.readline():
            pytest.skip(f"needs FUSE: {server.stderr.read().strip()[-200:]}")
        try:
            yield folder / "mount"
        finally:
            server.terminate()  # libfuse then unmounts it


@functools.cache
def key(name):
    return unicodedata.normalize("NFD", name.casefold())


def serve(behind, mount, names_kept_s):  # noqa: C901
    import mfusepy

    def found(path):
        if os.access(behind + path, os.F_OK, follow_symlinks=False):
            return behind + path
        above, _, name = path.rpartition("/")
        if os.path.isdir(folder := found(above)):
            name = next((each for each in os.listdir(folder) if key(each) == key(name)), name)
        return f"{folder}/{name}"

    class Disk(mfusepy.Operations):
        use_ns = True

        def init(self, path):
            print("mounted", flush=True)

        def access(self, path, mode):
            os.lstat(place := found(path))
            return 0 if os.access(place, mode, follow_symlinks=False) else -errno.EACCES

        def getattr(self, path, fh=None):
            status = os.fstat(fh) if fh else os.lstat(found(path))
            times = {name: getattr(status, f"{name}_ns") for name in ("st_atime", "st_mtime", "st_ctime")}
            return {name: getattr(status, name) for name in STATUS} | times

        def readdir(self, path, fh):
            folder = found(path)
            listed = {name: os.lstat(f"{folder}/{name}") for name in (".", *os.listdir(folder))}
            return [(name, {"st_mode": each.st_mode, "st_ino": each.st_ino}, 0) for name, each in listed.items()]

        def rename(self, old, new):
            os.rename(found(old), replaced := found(new))
            os.rename(replaced, f"{os.path.dirname(replaced)}/{os.path.basename(new)}")

        def create(self, path, mode, flags=0):
            return os.open(found(path), os.O_RDWR | os.O_CREAT, mode)

        def open(self, path, flags):
            return os.open(found(path), flags & (os.O_ACCMODE | os.O_TRUNC))

        def read(self, path, size, offset, fh):
            return os.pread(fh, size, offset)

        def write(self, path, data, offset, fh):
            return os.pwrite(fh, data, offset)

        def release(self, path, fh):
            os.close(fh)

        def truncate(self, path, length, fh=None):
            os.truncate(fh or found(path), length)

        def mkdir(self, path, mode):
            os.mkdir(found(path), mode)

        def mknod(self, path, mode, dev):
            os.mknod(found(path), mode, dev)

        def rmdir(self, path):
            os.rmdir(found(path))

        def unlink(self, path):
            os.unlink(found(path))

        def symlink(self, target, source):
            os.symlink(source, found(target))

        def readlink(self, path):
            return os.readlink(found(path))

        def link(self, target, source):
            os.link(found(source), found(target), follow_symlinks=False)

        def chmod(self, path, mode):
            os.chmod(found(path), mode)

        def chown(self, path, uid, gid):
            os.lchown(found(path), uid, gid)

        def utimens(self, path, times=None):
            os.utime(found(path), follow_symlinks=False, **({"ns": tuple(map(int, times))} if times else {}))

        def statfs(self, path):
            return {name: getattr(os.statvfs(behind), name) for name in SPACE}

        def setxattr(self, *arguments):
            raise OSError(errno.ENOTSUP, "no attributes")

    os.umask(0)
    kept = {"entry_timeout": names_kept_s, "attr_timeout": names_kept_s, "negative_timeout": 0}
    mfusepy.FUSE(Disk(), mount, foreground=True, nothreads=True, use_ino=True, **kept)


if __name__ == "__main__":
    serve(*sys.argv[1:])
