"""Appends numbered records to two disks, and acknowledges each once both have synced it."""

import contextlib
import itertools
import os
import socket
import time

PATHS = ["/run/first/records", "/run/second/records"]
RECORD_BYTES = 8192
TEST = ("192.0.2.254", 7000)


def main() -> None:
    with open("/proc/sys/kernel/random/boot_id") as file:
        boot = file.read().strip()
    files = [os.open(path, os.O_WRONLY | os.O_CREAT) for path in PATHS]
    found = min(os.fstat(descriptor).st_size for descriptor in files) // RECORD_BYTES
    sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    for number in itertools.count(found + 1):
        record = b"%015d\n" % number * (RECORD_BYTES // 16)
        for descriptor in files:
            os.pwrite(descriptor, record, (number - 1) * RECORD_BYTES)
            os.fsync(descriptor)
        with contextlib.suppress(OSError):
            sender.sendto(f"{number} {boot}".encode(), TEST)
        time.sleep(0.05)


main()
