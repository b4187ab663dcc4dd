"""The guest agent of `vsock.agent.builtin`. It needs Python 3.9, and nothing but its library.

    responder.py PORT

It answers the host on that vsock port, and relays vsock port 22 to sshd. A request and its reply
are a line of JSON each, as with qemu-guest-agent. docs/agent.md describes the commands and limits.
"""

from __future__ import annotations

import base64
import contextlib
import errno
import fcntl
import glob
import io
import itertools
import json
import os
import re
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import IO, Any, ClassVar, NamedTuple

PROTOCOL_VERSION = 1
HOST_CID = 2
SSH_PORT = 22
SSHD_ADDRESS = ("127.0.0.1", SSH_PORT)
SHUTDOWN_PROGRAMS = {"powerdown": "poweroff", "reboot": "reboot"}

# This byte discards what came before it, and goes in front of the reply to a sync.
DELIMITER = b"\xff"

MAX_CLIENTS = 256
MAX_PROGRAMS = 64
MAX_REQUEST = 4 << 20
# The most bytes in an attachment, and the most that are kept of each stream of a program.
CHUNK = 1 << 20
PIECE = 64 << 10
NAMES_PER_REPLY = 1000

# How long a request waits for a program's output, or for room for its input.
POLL_SECONDS = 5.0
# How long a program has between a signal and SIGKILL.
GRACE_SECONDS = 5.0
# How long a program's output is kept for a client that has gone.
KEEP_SECONDS = 120.0
# The same, when the place of a program that has ended is needed.
KEEP_IF_FULL_SECONDS = 5.0

# The requests of linux/fs.h, which have the same numbers on all our architectures.
FIFREEZE = 0xC0045877
FITHAW = 0xC0045878

# What systemd tells its units about themselves.
UNIT_VARIABLES = ("INVOCATION_ID", "JOURNAL_STREAM", "MEMORY_PRESSURE_", "SYSTEMD_")
ROOT_VARIABLES = {"HOME": "/root", "USER": "root", "LOGNAME": "root"}

Arguments = dict[str, Any]


class Reply(NamedTuple):
    value: Any
    attachment: bytes = b""


class RefusedError(Exception):
    """A request cannot be carried out. The client is told why, and may go on."""


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def to_base64(data: bytes | bytearray) -> str:
    return base64.b64encode(data).decode()


# Programs


def environment_for_programs() -> dict[str, str]:
    kept = {name: text for name, text in os.environ.items() if not name.startswith(UNIT_VARIABLES)}
    return {**kept, **ROOT_VARIABLES}


class Output:
    """What a program has written to one stream, and the host has yet to take."""

    def __init__(self) -> None:
        self.data = bytearray()
        self.is_truncated = False
        self.is_wanted = True


class Program:
    """A program that the host has started.

    One that is streamed waits while its output is not taken. Any other loses what does not fit.
    """

    def __init__(self, arguments: Arguments, is_streamed: bool) -> None:
        path = arguments["path"]
        try:
            self.process = subprocess.Popen(
                [path, *arguments.get("arg", [])],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env=environment_for_programs(),
                start_new_session=True,
            )
        except OSError as error:
            raise RefusedError(f"cannot run {path}: {error.strerror}") from error
        self.is_streamed = is_streamed
        # This guards all that follows, and is notified of every change.
        self.changed = threading.Condition()
        self.stdout = Output()
        self.stderr = Output()
        self.has_ended = False
        self.is_forgotten = False
        self.is_collected = False
        self.watchers = 0
        self.last_seen = time.monotonic()
        self.next_input: bytes | None = None
        self.inputs_taken = 0
        self.polls_answered = 0
        self.last_reply = Reply(None)
        in_background(self.write_input, self.process.stdin)
        in_background(self.follow)

    def follow(self) -> None:
        errors = in_background(self.read_output, self.process.stderr, self.stderr)
        self.read_output(self.process.stdout, self.stdout)
        errors.join()
        self.process.wait()
        with self.changed:
            self.has_ended = True
            self.changed.notify_all()

    def read_output(self, pipe: IO[bytes] | None, output: Output) -> None:
        assert pipe is not None
        with pipe:
            while output.is_wanted and (piece := pipe.read(PIECE)):
                with self.changed:
                    self.keep(piece, output)
                    self.changed.notify_all()

    def keep(self, piece: bytes, output: Output) -> None:
        if self.is_streamed:
            self.changed.wait_for(
                lambda: self.is_forgotten or len(output.data) + len(piece) <= CHUNK
            )
        if self.is_forgotten:
            return
        room = CHUNK - len(output.data)
        output.data += piece[:room]
        if len(piece) > room:
            output.is_truncated = True

    def write_input(self, pipe: io.FileIO) -> None:
        with pipe:
            while data := memoryview(self.await_input()):
                # A program need not read its input.
                with contextlib.suppress(BrokenPipeError):
                    while data:
                        data = data[os.write(pipe.fileno(), data) :]

    def await_input(self) -> bytes:
        """The next piece of input, which is empty at the end."""
        with self.changed:
            self.changed.wait_for(
                lambda: self.next_input is not None or self.has_ended or self.is_forgotten
            )
            data = self.next_input or b""
            self.next_input = None
            self.changed.notify_all()
            return data

    def feed(self, number: int, data: bytes) -> bool:
        """Returns whether that piece of input has been taken, now or earlier."""
        with self.changed:
            has_room = self.changed.wait_for(
                lambda: number <= self.inputs_taken or self.next_input is None, POLL_SECONDS
            )
            if has_room and number > self.inputs_taken:
                self.next_input = data
                self.inputs_taken = number
                self.changed.notify_all()
            return has_room

    def feed_all(self, data: bytes) -> None:
        """Gives the program this input and no more."""
        for number, piece in enumerate([data, b""] if data else [b""], start=1):
            while not self.feed(number, piece) and not self.has_ended:
                pass

    def poll(self, number: int) -> Reply:
        """Takes the output so far. A poll that is repeated gets the same reply again."""
        with self.changed:
            self.changed.wait_for(
                lambda: (
                    number <= self.polls_answered
                    or self.has_ended
                    or self.stdout.data
                    or self.stderr.data
                ),
                POLL_SECONDS,
            )
            if number > self.polls_answered:
                status = {**self.ending(), "stdout-size": len(self.stdout.data)}
                self.last_reply = Reply(status, b"".join([self.stdout.data, self.stderr.data]))
                self.polls_answered = number
                self.stdout.data.clear()
                self.stderr.data.clear()
                self.changed.notify_all()
            return self.last_reply

    def status(self) -> Arguments:
        """The reply to `guest-exec-status`, which has the output once the program has ended."""
        with self.changed:
            status = self.ending()
            if self.has_ended:
                self.is_collected = True
                for name, output in [("out", self.stdout), ("err", self.stderr)]:
                    status[f"{name}-data"] = to_base64(output.data)
                    status[f"{name}-truncated"] = output.is_truncated
            return status

    def ending(self) -> Arguments:
        if not self.has_ended:
            return {"exited": False}
        if self.process.returncode < 0:
            return {"exited": True, "signal": -self.process.returncode}
        return {"exited": True, "exitcode": self.process.returncode}

    def stop(self, first_signal: int) -> None:
        """Signals the program and its children, and kills them if that does not end them."""
        for number in [first_signal, signal.SIGKILL]:
            with self.changed:
                if self.has_ended:
                    return
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.process.pid, number)
                self.changed.wait_for(lambda: self.has_ended, GRACE_SECONDS)

    def watch(self, change: int) -> None:
        """Counts the connections that poll it."""
        with self.changed:
            self.watchers += change
            self.last_seen = time.monotonic()

    def is_left_for(self, seconds: float) -> bool:
        return self.watchers == 0 and time.monotonic() - self.last_seen > seconds

    def is_abandoned(self) -> bool:
        return self.is_left_for(KEEP_SECONDS)

    def can_make_room(self) -> bool:
        return self.is_collected or (self.has_ended and self.is_left_for(KEEP_IF_FULL_SECONDS))

    def forget(self) -> None:
        """Leaves the program running, with no more input, and discards its output."""
        with self.changed:
            self.is_forgotten = True
            self.stdout.data.clear()
            self.stderr.data.clear()
            self.last_reply = Reply(None)
            self.changed.notify_all()


class Programs:
    """The programs of all clients: streamed ones by the client's id, and others by their pid."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_key: dict[str | int, Program] = {}

    def start(self, arguments: Arguments, stream_id: str | None) -> Program:
        with self.lock:
            if stream_id is not None and stream_id in self.by_key:
                # The client has missed the first reply.
                return self.by_key[stream_id]
            is_streamed = stream_id is not None
            if self.is_full(is_streamed):
                self.forget_all(Program.can_make_room)
            if self.is_full(is_streamed):
                raise RefusedError(f"it has its limit of {MAX_PROGRAMS} programs; try again later")
            program = Program(arguments, is_streamed)
            self.by_key[stream_id or program.process.pid] = program
            return program

    def is_full(self, is_streamed: bool) -> bool:
        """Each kind has its own limit, so that long streams keep no short query out."""
        kinds = [program.is_streamed for program in self.by_key.values()]
        return kinds.count(is_streamed) >= MAX_PROGRAMS

    def find(self, key: str | int) -> Program:
        with self.lock:
            program = self.by_key.get(key)
        if program is None:
            raise RefusedError("it does not know that program")
        program.last_seen = time.monotonic()
        return program

    def forget_all(self, is_meant: Callable[[Program], bool]) -> None:
        with self.lock:
            for key, program in list(self.by_key.items()):
                if is_meant(program):
                    del self.by_key[key]
                    program.forget()

    def sweep_forever(self) -> None:
        while True:
            time.sleep(KEEP_SECONDS / 4)
            self.forget_all(Program.is_abandoned)


# Files


def path_in(arguments: Arguments, name: str = "path") -> bytes:
    """Paths travel in base64, because they need not be UTF-8."""
    return base64.b64decode(arguments[name])


def describe(name: bytes, status: os.stat_result) -> Arguments:
    return {"name": to_base64(name), "mode": status.st_mode, "size": status.st_size}


def describe_folder(path: bytes) -> Iterator[Arguments]:
    with os.scandir(path) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                yield describe(entry.name, entry.stat(follow_symlinks=False))


def read_chunks(path: bytes) -> Iterator[bytes]:
    # Opening a named pipe would wait for a writer.
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise RefusedError("it is not a regular file")
        while True:
            yield file.read(CHUNK) or b""


def file_to_replace(path: bytes) -> os.stat_result | None:
    """The regular file at this path, if there is one. Only that or a link may be replaced."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISREG(status.st_mode):
        return status
    if stat.S_ISLNK(status.st_mode):
        return None
    raise RefusedError("it exists, and is not a file")


class Draft:
    """A file that gets its name only once it is complete."""

    unfinished: ClassVar[set[bytes]] = set()

    def __init__(self, path: bytes) -> None:
        self.path = path
        self.replaced = file_to_replace(path)
        descriptor, self.name = tempfile.mkstemp(prefix=b".odorobo-", dir=os.path.dirname(path))
        self.file = open(descriptor, "wb")  # noqa: SIM115
        Draft.unfinished.add(self.name)

    def finish(self, mode: int) -> None:
        descriptor = self.file.fileno()
        # Some filesystems, such as FAT, have no owners, labels or modes.
        if self.replaced is not None:
            with contextlib.suppress(PermissionError):
                os.fchown(descriptor, self.replaced.st_uid, self.replaced.st_gid)
            with contextlib.suppress(OSError):
                label = os.getxattr(self.path, "security.selinux")
                os.setxattr(descriptor, "security.selinux", label)
        with contextlib.suppress(PermissionError):
            os.fchmod(descriptor, mode)
        self.file.close()
        os.rename(self.name, self.path)
        Draft.unfinished.discard(self.name)

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self.file.close()
        with contextlib.suppress(OSError):
            os.unlink(self.name)
        Draft.unfinished.discard(self.name)


def remove_drafts_and_end(number: int, _frame: object) -> None:
    """Handles the signal with which the guest's shutdown ends us."""
    freezer.thaw()
    for name in Draft.unfinished.copy():
        with contextlib.suppress(OSError):
            os.unlink(name)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


# Freezing


def mount_points() -> list[bytes]:
    """Those of the filesystems on disks, the last mounted first, as one may lie within another."""
    with open("/proc/self/mounts", "rb") as mounts:
        lines = [line.split() for line in mounts]
    escaped = [fields[1] for fields in reversed(lines) if fields[0].startswith(b"/dev/")]
    return [re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), path) for path in escaped]


def flush_files() -> None:
    """Writes out the filesystems that cannot be frozen, and shortens the freeze of the others."""
    os.sync()


def flush_disks() -> None:
    """Has the VMM store all writes, even those to a disk that has no filesystem."""
    for path in glob.glob("/dev/vd*"):
        with contextlib.suppress(FileNotFoundError), open(path, "rb") as disk:
            os.fsync(disk.fileno())


class Freezer:
    """Freezes the guest's filesystems for one client, and thaws them when that client has gone."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.owner: object = None
        self.descriptors: list[int] = []

    def freeze(self, owner: object) -> int:
        with self.lock:
            if self.owner is not None:
                raise RefusedError("another client has frozen the filesystems")
            self.owner = owner
            try:
                flush_files()
                for path in mount_points():
                    self.freeze_one(path)
                flush_disks()
            except OSError:
                self.thaw()
                raise
            return len(self.descriptors)

    def freeze_one(self, path: bytes) -> None:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            # A later mount hides this one.
            return
        try:
            fcntl.ioctl(descriptor, FIFREEZE, 0)
        except OSError as error:
            os.close(descriptor)
            # Some kinds cannot be frozen, and one that is mounted twice is frozen already.
            if error.errno not in (errno.EOPNOTSUPP, errno.ENOTTY, errno.EBUSY):
                raise
        else:
            self.descriptors.append(descriptor)

    def thaw(self) -> int:
        with self.lock:
            count = len(self.descriptors)
            while self.descriptors:
                descriptor = self.descriptors.pop()
                # Someone in the guest may have thawed it.
                with contextlib.suppress(OSError):
                    fcntl.ioctl(descriptor, FITHAW, 0)
                os.close(descriptor)
            self.owner = None
            return count

    def thaw_for(self, owner: object) -> None:
        with self.lock:
            if self.owner is owner:
                self.thaw()


freezer = Freezer()


# sshd

relay_numbers = itertools.count()


def connect_to_sshd() -> socket.socket:
    # sshd shuts out an address for a while after failed logins, or after probes that try none. So
    # each connection has a loopback address of its own.
    number = next(relay_numbers)
    source = f"127.22.{number // 250 % 250}.{number % 250 + 1}"
    sshd = socket.create_connection(SSHD_ADDRESS, source_address=(source, 0))
    sshd.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sshd


def relay(host: socket.socket, sshd: socket.socket) -> None:
    upstream = in_background(pass_on, host, sshd)
    pass_on(sshd, host)
    # sshd has closed the connection, so nothing that the host still sends is wanted.
    with contextlib.suppress(OSError):
        host.shutdown(socket.SHUT_RDWR)
    upstream.join()


def pass_on(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(PIECE):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def relay_to_sshd(host: socket.socket) -> None:
    with connect_to_sshd() as sshd:
        relay(host, sshd)


# Clients


class Client:
    """One connection from the host. It reads one file or folder, and writes one file, at a time."""

    def __init__(self, connection: socket.socket, programs: Programs) -> None:
        self.connection = connection
        self.programs = programs
        self.attachment = b""
        self.watched: Program | None = None
        self.names: Iterator[Arguments] = iter([])
        self.chunks: Iterator[bytes] = iter([])
        self.draft: Draft | None = None

    def serve(self) -> None:
        try:
            with self.connection.makefile("rb") as requests:
                while self.serve_one(requests):
                    pass
        finally:
            if freezer.owner is self:
                freezer.thaw_for(self)
            self.discard_draft()
            self.watch(None)

    def serve_one(self, requests: IO[bytes]) -> bool:
        """Returns whether another request may follow."""
        line = requests.readline(MAX_REQUEST)
        if not line.endswith(b"\n"):
            if len(line) == MAX_REQUEST:
                self.refuse(f"the request is larger than {MAX_REQUEST >> 20} MiB")
            return False
        try:
            request = json.loads(line.rpartition(DELIMITER)[2])
            name = request["execute"]
            size = int(request.get("attachment", 0))
        except (ValueError, LookupError, TypeError, RecursionError):
            self.refuse("the request is malformed")
            return True
        if not 0 <= size <= CHUNK:
            self.refuse(f"the attachment is larger than {CHUNK >> 20} MiB")
            return False
        self.attachment = requests.read(size)
        if len(self.attachment) < size:
            return False
        self.answer(str(name), request.get("arguments", {}))
        self.attachment = b""
        return True

    def answer(self, name: str, arguments: Arguments) -> None:
        command = COMMANDS.get(name)
        if command is None:
            self.refuse(f"it has no command {name}", "CommandNotFound")
            return
        try:
            reply = command(self, arguments)
        except RefusedError as error:
            self.refuse(str(error))
        except OSError as error:
            self.refuse(error.strerror or str(error))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            self.refuse(f"the arguments are malformed: {error}")
        else:
            if reply is not None:
                self.send({"return": reply.value}, reply.attachment)

    def refuse(self, reason: str, kind: str = "GenericError") -> None:
        self.discard_draft()
        self.send({"error": {"class": kind, "desc": reason}})

    def send(self, message: Arguments, attachment: bytes = b"") -> None:
        if attachment:
            message["attachment"] = len(attachment)
        self.connection.sendall(json.dumps(message).encode() + b"\n" + attachment)

    def watch(self, program: Program | None) -> None:
        if self.watched is not None:
            self.watched.watch(-1)
        if program is not None:
            program.watch(+1)
        self.watched = program

    def discard_draft(self) -> None:
        if self.draft is not None:
            self.draft.discard()
            self.draft = None

    # qemu-guest-agent's commands

    def sync(self, arguments: Arguments) -> None:
        reply = {"return": arguments["id"], "odorobo": PROTOCOL_VERSION}
        self.connection.sendall(DELIMITER + json.dumps(reply).encode() + b"\n")

    def shut_down(self, arguments: Arguments) -> None:
        """As with qemu-guest-agent, only a failure is answered."""
        program = SHUTDOWN_PROGRAMS[arguments.get("mode", "powerdown")]
        code = subprocess.call([program])
        if code > 0:
            raise RefusedError(f"{program} exited with {code}")

    def exec(self, arguments: Arguments) -> Reply:
        data = base64.b64decode(arguments.get("input-data", ""))
        program = self.programs.start(arguments, stream_id=None)
        in_background(program.feed_all, data)
        return Reply({"pid": program.process.pid})

    def exec_status(self, arguments: Arguments) -> Reply:
        return Reply(self.programs.find(arguments["pid"]).status())

    def freeze(self, _arguments: Arguments) -> Reply:
        return Reply(freezer.freeze(self))

    def thaw(self, _arguments: Arguments) -> Reply:
        return Reply(freezer.thaw())

    # sshd

    def become_relay(self, _arguments: Arguments) -> None:
        with connect_to_sshd() as sshd:
            self.send({"return": {}})
            relay(self.connection, sshd)

    # Streamed programs

    def start(self, arguments: Arguments) -> Reply:
        program = self.programs.start(arguments, stream_id=str(arguments["id"]))
        self.watch(program)
        return Reply({"pid": program.process.pid})

    def feed(self, arguments: Arguments) -> Reply:
        program = self.programs.find(arguments["id"])
        return Reply(program.feed(arguments["number"], self.attachment))

    def poll(self, arguments: Arguments) -> Reply:
        program = self.programs.find(arguments["id"])
        self.watch(program)
        return program.poll(arguments["number"])

    def stop(self, arguments: Arguments) -> Reply:
        in_background(self.programs.find(arguments["id"]).stop, signal.Signals(arguments["signal"]))
        return Reply({})

    def close_stdout(self, arguments: Arguments) -> Reply:
        self.programs.find(arguments["id"]).stdout.is_wanted = False
        return Reply({})

    def forget(self, arguments: Arguments) -> Reply:
        meant = self.programs.find(arguments["id"])
        self.programs.forget_all(lambda program: program is meant)
        return Reply({})

    # Files

    def resolve(self, arguments: Arguments) -> Reply:
        path = path_in(arguments)
        try:
            return Reply([describe(os.path.realpath(path), os.stat(path))])
        except FileNotFoundError:
            return Reply([])

    def list_folder(self, arguments: Arguments) -> Reply:
        if arguments["first"]:
            self.names = describe_folder(path_in(arguments))
        return Reply(list(itertools.islice(self.names, NAMES_PER_REPLY)))

    def read(self, arguments: Arguments) -> Reply:
        if arguments["first"]:
            self.chunks = read_chunks(path_in(arguments))
        chunk = next(self.chunks, None)
        if chunk is None:
            raise RefusedError("no file is being read")
        return Reply({"last": len(chunk) < CHUNK}, chunk)

    def write(self, arguments: Arguments) -> Reply:
        if arguments["first"]:
            self.discard_draft()
            self.draft = Draft(path_in(arguments))
        if self.draft is None:
            raise RefusedError("no file is being written")
        self.draft.file.write(self.attachment)
        if arguments["last"]:
            self.draft.finish(arguments["mode"])
            self.draft = None
        return Reply({})

    def make_folder(self, arguments: Arguments) -> Reply:
        """Replies whether the folder is new."""
        path = path_in(arguments)
        try:
            os.mkdir(path, 0o700)
        except FileExistsError as error:
            if not stat.S_ISDIR(os.lstat(path).st_mode):
                raise RefusedError("it exists, and is not a folder") from error
            return Reply(False)
        return Reply(True)

    def set_mode(self, arguments: Arguments) -> Reply:
        with contextlib.suppress(PermissionError):
            os.chmod(path_in(arguments), arguments["mode"])
        return Reply({})

    def read_link(self, arguments: Arguments) -> Reply:
        return Reply(to_base64(os.readlink(path_in(arguments))))

    def make_link(self, arguments: Arguments) -> Reply:
        path = path_in(arguments)
        file_to_replace(path)
        draft = os.path.join(os.path.dirname(path), b".odorobo-" + os.urandom(8).hex().encode())
        os.symlink(path_in(arguments, "target"), draft)
        os.rename(draft, path)
        return Reply({})


COMMANDS: dict[str, Callable[[Client, Arguments], Reply | None]] = {
    "guest-sync-delimited": Client.sync,
    "guest-shutdown": Client.shut_down,
    "guest-exec": Client.exec,
    "guest-exec-status": Client.exec_status,
    "guest-fsfreeze-freeze": Client.freeze,
    "guest-fsfreeze-thaw": Client.thaw,
    "odorobo-ssh": Client.become_relay,
    "odorobo-start": Client.start,
    "odorobo-feed": Client.feed,
    "odorobo-poll": Client.poll,
    "odorobo-stop": Client.stop,
    "odorobo-close-stdout": Client.close_stdout,
    "odorobo-forget": Client.forget,
    "odorobo-resolve": Client.resolve,
    "odorobo-list": Client.list_folder,
    "odorobo-read": Client.read,
    "odorobo-write": Client.write,
    "odorobo-make-folder": Client.make_folder,
    "odorobo-set-mode": Client.set_mode,
    "odorobo-read-link": Client.read_link,
    "odorobo-make-link": Client.make_link,
}


# Ports


def accept_forever(listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
    """Serves each connection from the host in a thread. Beyond the limit, they wait their turn."""
    places = threading.Semaphore(MAX_CLIENTS)

    def serve_and_close(connection: socket.socket) -> None:
        try:
            with connection, contextlib.suppress(OSError):
                serve(connection)
        finally:
            places.release()

    while True:
        places.acquire()
        try:
            connection, (cid, _) = listener.accept()
            # Any other peer is a program of this guest, or a guest of its own.
            if cid == HOST_CID:
                in_background(serve_and_close, connection)
                continue
            connection.close()
        except (OSError, RuntimeError) as error:
            # The guest is short of descriptors, memory or threads for now.
            print(f"cannot serve a client: {error}", file=sys.stderr)
            time.sleep(1)
        places.release()


def serve_port(port: int, serve: Callable[[socket.socket], None]) -> None:
    """Returns only if another program has the port."""
    with socket.socket(socket.AF_VSOCK) as listener:
        try:
            listener.bind((socket.VMADDR_CID_ANY, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            print(f"vsock port {port} is left to the program that has it", file=sys.stderr)
            return
        listener.listen(MAX_CLIENTS)
        accept_forever(listener, serve)


def serve_ssh_port() -> None:
    # From version 256, systemd may put sshd on this port. It does so after we have been started.
    if os.path.isdir("/run/systemd/system"):
        while subprocess.call(["systemctl", "--quiet", "is-active", "sockets.target"]) != 0:
            time.sleep(2)
    serve_port(SSH_PORT, relay_to_sshd)


def set_up_signals() -> None:
    # A shell's `&` or nohup has us ignore these, and every program would inherit that.
    for number in [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT]:
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, remove_drafts_and_end)


def main() -> None:
    # The transport may be built in, and then there need not even be a modprobe.
    with contextlib.suppress(OSError):
        subprocess.call(["modprobe", "--quiet", "vmw_vsock_virtio_transport"])
    set_up_signals()
    programs = Programs()
    in_background(programs.sweep_forever)
    ssh_port = in_background(serve_ssh_port)
    serve_port(int(sys.argv[1]), lambda connection: Client(connection, programs).serve())
    ssh_port.join()


if __name__ == "__main__":
    main()
