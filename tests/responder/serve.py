"""Serves the real responder on a Unix socket, as a VMM would offer it. No vsock is opened.

    serve.py SOCKET [N]

With N, every Nth reply is not sent, and its connection is closed instead.
"""

import itertools
import os
import signal
import socket
import sys

import responder

# The "guest" is this machine, which must be neither shut down nor frozen.
responder.SHUTDOWN_PROGRAMS.clear()
responder.mount_points = list
responder.flush_files = responder.flush_disks = lambda: None
responder.GRACE_SECONDS = 0.5

drop_every = int(sys.argv[2]) if len(sys.argv) > 2 else 0
replies = itertools.count(1)
programs = responder.Programs()


class Client(responder.Client):
    def send(self, message, attachment=b""):
        if drop_every and next(replies) % drop_every == 0:
            raise ConnectionResetError
        super().send(message, attachment)


def serve(connection):
    with connection.makefile("rb", buffering=0) as unbuffered:
        port = int(unbuffered.readline().split()[1])
    connection.sendall(b"OK 1\n")
    # Port 22 is held by a program that hangs up.
    if port != responder.SSH_PORT:
        Client(connection, programs).serve()


def greet_forever(sshd):
    while True:
        with sshd.accept()[0] as client:
            client.sendall(b"SSH-2.0-behind-the-agent\r\n")


class FromHost:
    """A listener whose every peer has the host's CID."""

    def __init__(self, path):
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(path + ".new")
        self.listener.listen(256)
        os.rename(path + ".new", path)

    def accept(self):
        return self.listener.accept()[0], (responder.HOST_CID, 0)


sshd = socket.create_server(("127.0.0.1", 0))
responder.SSHD_ADDRESS = sshd.getsockname()
responder.in_background(greet_forever, sshd)
# Whatever starts the responder may have it ignore signals. Its programs must still get them.
signal.signal(signal.SIGHUP, signal.SIG_IGN)
signal.signal(signal.SIGINT, signal.SIG_IGN)
responder.set_up_signals()
responder.accept_forever(FromHost(sys.argv[1]), serve)
