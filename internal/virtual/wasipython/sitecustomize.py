# Python imports this before the script.
import os
import sys
import time

# WASI has no working folder to start in.
os.chdir(os.environ.pop("CORDON_START_DIR"))
sys.argv[0] = os.environ.pop("CORDON_START_SCRIPT") or sys.argv[0]
sys.path.remove(os.path.dirname(__file__))


# Python's own sleeps until an absolute time, which wazero does not support.
def sleep(seconds, /):
    import select

    select.select([], [], [], seconds)


# Like a built-in function, this does not become a method in a class.
time.sleep = staticmethod(sleep)


# WASI has no chmod, and Python's own does nothing. Cordon takes this link for one.
def chmod(path, mode, *, dir_fd=None, follow_symlinks=True):
    if dir_fd is not None or isinstance(path, int):
        raise NotImplementedError("chmod: only a path is available on this platform")
    if follow_symlinks or not os.path.islink(path):
        os.link(path, f"/dev/python/chmod-{mode & 0o777:o}")


os.chmod = chmod
