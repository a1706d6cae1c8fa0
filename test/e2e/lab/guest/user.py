"""Keeps a device open, or a file locked, and obeys one command a line until its input ends."""

import errno
import fcntl
import mmap
import os
import sys

BLOCK = 4096
mode, path = sys.argv[1:3]

if mode == "lock":
    fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    fcntl.lockf(fd, fcntl.LOCK_EX)
else:
    fd = os.open(path, os.O_RDWR)
    offset = int(sys.argv[3])
with open("/proc/self/comm", "w") as comm:
    comm.write("qemu-kvm")
# /proc is still the host's, so this is the pid as seen from outside any namespace.
print(os.readlink("/proc/self"), flush=True)


def write(text):
    os.pwrite(fd, text.encode().ljust(BLOCK, b"\0"), offset)


def fsync(_):
    os.fsync(fd)


def read(_):
    aligned = mmap.mmap(-1, BLOCK)
    fcntl.fcntl(fd, fcntl.F_SETFL, os.O_DIRECT)
    try:
        if os.preadv(fd, [aligned], offset) == 0:
            return "EOF"
    finally:
        fcntl.fcntl(fd, fcntl.F_SETFL, 0)
    return aligned[:].rstrip(b"\0").decode()


for line in sys.stdin:
    command, _, argument = line.rstrip("\n").partition(" ")
    try:
        answer = {"write": write, "fsync": fsync, "read": read}[command](argument)
    except OSError as error:
        answer = errno.errorcode[error.errno]
    print("ok" if answer is None else answer, flush=True)
