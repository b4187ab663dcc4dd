"""Tests the responder's limits and whom it serves, which our own client cannot reach.

The test `cli::guest_access::responder::its_own_tests_pass` runs these. No vsock is opened.
"""

import base64
import errno
import itertools
import json
import os
import queue
import socket
import tempfile
import time
import unittest
from unittest import mock

import responder

TIMEOUT = 60


def eventually(holds):
    deadline = time.monotonic() + TIMEOUT
    while not holds():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def is_full(output):
    return len(output.data) > responder.CHUNK - responder.PIECE


class Listener:
    """Hands out the connections that a test makes, with the CID that the test claims."""

    def __init__(self):
        self.waiting = queue.Queue()

    def accept(self):
        return self.waiting.get()

    def connect(self, cid):
        ours, theirs = socket.socketpair()
        ours.settimeout(TIMEOUT)
        self.waiting.put((theirs, (cid, 0)))
        return ours


class Host:
    """The host's end of one connection to the responder."""

    def __init__(self, connection):
        self.connection = connection
        self.replies = connection.makefile("rb")

    def close(self):
        self.replies.close()
        self.connection.close()

    def send(self, name, attachment=b"", **arguments):
        request = {"execute": name, "arguments": arguments, "attachment": len(attachment)}
        self.connection.sendall(json.dumps(request).encode() + b"\n" + attachment)

    def receive(self):
        reply = json.loads(self.replies.readline().lstrip(b"\xff"))
        reply["attachment"] = self.replies.read(reply.get("attachment", 0))
        return reply

    def call(self, name, attachment=b"", **arguments):
        self.send(name, attachment, **arguments)
        return self.receive()

    def run(self, script, **arguments):
        pid = self.call("guest-exec", path="sh", arg=["-c", script], **arguments)["return"]["pid"]
        eventually(lambda: self.call("guest-exec-status", pid=pid)["return"]["exited"])
        return self.call("guest-exec-status", pid=pid)["return"]


class ResponderTest(unittest.TestCase):
    def setUp(self):
        # No test may shut this machine down.
        self.patch("SHUTDOWN_PROGRAMS", {"powerdown": "true", "reboot": "false"})
        # Nor may one freeze it.
        self.patch("mount_points", list)
        self.patch("flush_files", lambda: None)
        self.patch("flush_disks", lambda: None)
        self.programs = responder.Programs()
        self.listener = self.listen(lambda peer: responder.Client(peer, self.programs).serve())
        self.host = self.connect()

    def patch(self, name, value):
        patcher = mock.patch.object(responder, name, value)
        patcher.start()
        self.addCleanup(patcher.stop)

    def listen(self, serve):
        listener = Listener()
        responder.in_background(responder.accept_forever, listener, serve)
        return listener

    def connect(self, cid=responder.HOST_CID):
        host = Host(self.listener.connect(cid))
        self.addCleanup(host.close)
        return host

    def test_only_the_host_is_served(self):
        for cid in [0, 1, 3, 42]:
            self.assertEqual(self.connect(cid).replies.read(), b"", cid)
        self.assertEqual(self.host.call("guest-sync-delimited", id=5)["return"], 5)

    def test_a_sync_gets_past_half_a_request(self):
        self.host.connection.sendall(b'{"execute": "guest-ex\xff')
        self.host.send("guest-sync-delimited", id=7)
        self.assertEqual(self.host.replies.readline(), b'\xff{"return": 7, "odorobo": 1}\n')

    def test_a_malformed_request_is_refused_and_the_next_is_served(self):
        for line in [
            b"",
            b"[]",
            b"\xc3",
            b"[" * 100_000,
            b'{"execute": "guest-no-such-command"}',
            b'{"execute": "guest-exec"}',
            b'{"execute": "guest-exec", "arguments": []}',
            b'{"execute": "guest-exec", "arguments": {"path": "a\\u0000"}}',
            b'{"execute": "guest-exec-status", "arguments": {"pid": 1}}',
            b'{"execute": "guest-shutdown", "arguments": {"mode": "other"}}',
            b'{"execute": "odorobo-read", "arguments": {"first": false}}',
            b'{"execute": "odorobo-write", "arguments": {"first": false}}',
        ]:
            self.host.connection.sendall(line + b"\n")
            self.assertIn("desc", self.host.receive()["error"], line[:80])

    def test_a_request_and_its_attachment_are_bounded(self):
        self.host.connection.sendall(b" " * responder.MAX_REQUEST)
        self.assertIn("larger than 4 MiB", self.host.receive()["error"]["desc"])
        other = self.connect()
        other.connection.sendall(b'{"execute": "odorobo-feed", "attachment": 1048577}\n')
        self.assertIn("larger than 1 MiB", other.receive()["error"]["desc"])
        self.assertEqual(other.replies.read(), b"")

    def test_guest_exec_takes_input_and_keeps_a_bounded_output(self):
        data = base64.b64encode(b"x" * 3_000_000).decode()
        status = self.host.run("cat; echo oops >&2; exit 3", **{"input-data": data})
        self.assertEqual(base64.b64decode(status["out-data"]), b"x" * responder.CHUNK)
        self.assertEqual(base64.b64decode(status["err-data"]), b"oops\n")
        self.assertEqual([status["out-truncated"], status["err-truncated"]], [True, False])
        self.assertEqual(status["exitcode"], 3)

    def test_a_slow_reader_loses_no_output(self):
        size = 10 * responder.CHUNK
        self.host.call("odorobo-start", id="a", path="head", arg=["-c", str(size), "/dev/zero"])
        program = self.programs.find("a")
        received = 0
        for number in itertools.count(1):
            eventually(lambda: is_full(program.stdout) or program.has_ended)
            reply = self.host.call("odorobo-poll", id="a", number=number)
            received += len(reply["attachment"])
            if reply["return"]["exited"]:
                break
        self.assertEqual(received, size)

    def test_a_streamed_program_is_kept_until_it_is_abandoned(self):
        self.host.call("odorobo-start", id="a", path="head", arg=["-c", "50000000", "/dev/zero"])
        self.host.call("odorobo-poll", id="a", number=1)
        program = self.programs.find("a")
        eventually(lambda: is_full(program.stdout))

        self.patch("KEEP_SECONDS", 0)
        self.programs.forget_all(responder.Program.is_abandoned)
        self.assertIs(self.programs.find("a"), program)
        self.assertLessEqual(len(program.stdout.data), responder.CHUNK)
        self.assertFalse(program.has_ended)

        self.host.close()
        eventually(program.is_abandoned)
        self.programs.forget_all(responder.Program.is_abandoned)
        eventually(lambda: program.has_ended)
        self.assertEqual([program.process.returncode, program.stdout.data], [0, b""])

    def test_the_number_of_programs_is_bounded(self):
        self.patch("MAX_PROGRAMS", 2)
        for _ in range(3):
            self.assertEqual(self.host.run("true")["exitcode"], 0)
        for name in "ab":
            self.assertIn("return", self.host.call("odorobo-start", id=name, path="cat"))
        refusal = self.host.call("odorobo-start", id="c", path="cat")["error"]
        self.assertIn("its limit of 2 programs", refusal["desc"])
        self.assertEqual(self.host.run("true")["exitcode"], 0)

        # A program that has ended gives up its place, although nobody has taken its output.
        self.patch("KEEP_IF_FULL_SECONDS", 0)
        self.assertIn("error", self.host.call("odorobo-start", id="c", path="cat"))
        self.host.call("odorobo-feed", id="a", number=1)
        eventually(lambda: "return" in self.host.call("odorobo-start", id="c", path="cat"))
        for name in "bc":
            self.assertIn("return", self.host.call("odorobo-forget", id=name))

    def test_a_program_has_roots_environment_and_not_the_units(self):
        with mock.patch.dict(os.environ, {"HOME": "", "JOURNAL_STREAM": "1:2", "LANG": "C"}):
            status = self.host.run("echo $HOME:$JOURNAL_STREAM:$LANG")
        self.assertEqual(base64.b64decode(status["out-data"]), b"/root::C\n")

    def test_clients_beyond_the_limit_wait_their_turn(self):
        self.patch("MAX_CLIENTS", 1)
        self.listener = self.listen(lambda peer: responder.Client(peer, self.programs).serve())
        first = self.connect()
        second = self.connect()
        second.send("guest-sync-delimited", id=2)
        self.assertEqual(first.run("true")["exitcode"], 0)
        self.assertEqual(self.listener.waiting.qsize(), 1)
        first.close()
        self.assertEqual(second.receive()["return"], 2)

    def test_only_a_failed_shutdown_is_answered(self):
        self.host.send("guest-shutdown", mode="powerdown")
        refusal = self.host.call("guest-shutdown", mode="reboot")["error"]
        self.assertEqual(refusal["desc"], "false exited with 1")

    def test_a_full_disk_leaves_the_old_file_and_no_draft(self):
        with tempfile.TemporaryDirectory() as folder:
            target = os.path.join(folder, "file")
            with open(target, "w") as file:
                file.write("old")
            path = base64.b64encode(target.encode()).decode()
            full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            with mock.patch("os.fchmod", side_effect=full):
                reply = self.host.call(
                    "odorobo-write", b"new", path=path, mode=0o644, first=True, last=True
                )
            self.assertEqual(reply["error"]["desc"], full.strerror)
            self.assertEqual(os.listdir(folder), ["file"])
            with open(target) as file:
                self.assertEqual(file.read(), "old")

    def test_the_relay_passes_a_half_close_and_gives_each_connection_an_address(self):
        sshd = socket.create_server(("127.0.0.1", 0))
        sshd.settimeout(TIMEOUT)
        self.addCleanup(sshd.close)
        self.patch("SSHD_ADDRESS", sshd.getsockname())
        self.listener = self.listen(responder.relay_to_sshd)
        addresses = {"127.0.0.1"}
        for _ in range(2):
            host = self.connect()
            host.connection.sendall(b"question")
            host.connection.shutdown(socket.SHUT_WR)
            peer, (address, _) = sshd.accept()
            addresses.add(address)
            with peer, peer.makefile("rb") as received:
                self.assertEqual(received.read(), b"question")
                peer.sendall(b"answer")
            self.assertEqual(host.replies.read(), b"answer")
        self.assertEqual(len(addresses), 3)

    def fake_filesystems(self, *errors):
        """Gives the guest a filesystem for each error that a freeze is to meet, or for None.

        Returns the set of those that are frozen.
        """
        frozen = set()
        answers = iter(errors)

        def ioctl(descriptor, request, _argument):
            if request == responder.FITHAW:
                frozen.remove(descriptor)
            elif number := next(answers):
                raise OSError(number, os.strerror(number))
            else:
                frozen.add(descriptor)

        self.patch("fcntl", mock.Mock(ioctl=ioctl))
        self.patch("mount_points", lambda: [b"/"] * len(errors))
        self.patch("freezer", responder.Freezer())
        return frozen

    def test_a_freeze_ends_with_its_own_connection_and_no_other(self):
        frozen = self.fake_filesystems(None, errno.EOPNOTSUPP, errno.EBUSY, None)
        self.assertEqual(self.host.call("guest-fsfreeze-freeze")["return"], 2)
        other = self.connect()
        self.assertIn("another client", other.call("guest-fsfreeze-freeze")["error"]["desc"])
        other.connection.shutdown(socket.SHUT_WR)
        self.assertEqual(other.replies.read(), b"")
        self.assertEqual(len(frozen), 2)
        self.host.close()
        eventually(lambda: not frozen)

    def test_a_freeze_that_fails_leaves_nothing_frozen(self):
        frozen = self.fake_filesystems(None, errno.EIO)
        reply = self.host.call("guest-fsfreeze-freeze")
        self.assertEqual(reply["error"]["desc"], os.strerror(errno.EIO))
        self.assertEqual(frozen, set())
