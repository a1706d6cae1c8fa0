"""Holds a device in one unusual way, prints its pid, and lets go when its input ends."""

import ctypes
import mmap
import os
import sys
import threading

CLONE_FILES = 0x400
IO_URING_SETUP, IO_URING_REGISTER, IORING_REGISTER_FILES = 425, 427, 2
libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_ssize_t
way, path = sys.argv[1:3]


def checked(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), way)
    return result


def stay():
    print(os.getpid(), flush=True)
    sys.stdin.read()
    os._exit(0)


def map_and_close():
    """Python's own mmap would keep a descriptor."""
    fd = os.open(path, os.O_RDONLY)
    checked(libc.mmap(None, 4096, mmap.PROT_READ, mmap.MAP_SHARED, fd, 0))
    os.close(fd)


def exit_main_thread():
    def outlive():
        while "State:\tZ" not in open(f"/proc/{os.getpid()}/status").read():
            pass
        stay()

    threading.Thread(target=outlive).start()
    libc.pthread_exit(None)


def open_in_own_table():
    checked(libc.unshare(CLONE_FILES))
    os.open(path, os.O_RDWR)
    stay()


if way == "open":
    os.open(path, os.O_RDWR)
    stay()
elif way == "open-then-exit":
    os.open(path, os.O_RDWR)
    exit_main_thread()
elif way == "map-then-exit":
    map_and_close()
    exit_main_thread()
elif way == "own-table":
    threading.Thread(target=open_in_own_table).start()
elif way == "ring":
    ring = checked(libc.syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120)))
    fd = os.open(path, os.O_RDWR)
    checked(libc.syscall(IO_URING_REGISTER, ring, IORING_REGISTER_FILES, ctypes.byref(ctypes.c_int(fd)), 1))
    os.close(fd)
    stay()
