"""A Python that has done its imports once, and forks to run each `python -m MODULE` that it is sent.

`warm_python.py` is the other end. The arguments are a socket's descriptor and the modules to import.
On Linux, a run of pytest also forks its local workers, probes, isolated cases and ranks, from a copy of
itself made before it began.
"""

import ctypes
import gc
import importlib
import importlib.util
import inspect
import io
import json
import os
import re
import runpy
import socket
import subprocess
import sys
import threading
from pathlib import Path

from execnet.gateway_io import popen_bootstrapline

_PR_SET_CHILD_SUBREAPER = 36
_ONE_AT_A_TIME = threading.Lock()


def receive(connection, count):
    """The next request, and the descriptors that came with it. Exits once the other end has closed."""
    size, descriptors, _, _ = socket.recv_fds(connection, 8, count)
    if not size:
        os._exit(0)
    return json.loads(connection.recv(int(size), socket.MSG_WAITALL)), descriptors


def take_streams(connection, descriptors, first_stream):
    """In a fork, make the descriptors its standard streams."""
    connection.close()
    for stream, descriptor in enumerate(descriptors, first_stream):
        os.dup2(descriptor, stream)
        os.close(descriptor)


def serve_runs(connection):
    """Return only in a fork, with the request that it is to run."""
    while True:
        request, descriptors = receive(connection, 2)
        if (pid := os.fork()) == 0:
            take_streams(connection, descriptors, first_stream=1)
            return request
        connection.sendall(b"%8d" % pid)
        for descriptor in descriptors:
            os.close(descriptor)
        connection.sendall(b"%8d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def serve_children(connection):
    """Return only in a fork of a fork. Its parent exits at once, so that whoever asked can adopt it."""
    while True:
        request, descriptors = receive(connection, 3)
        if (parent := os.fork()) == 0:
            if os.fork():
                os._exit(0)
            if request["start_new_session"]:
                os.setsid()
            connection.sendall(b"%8d" % os.getpid())
            take_streams(connection, descriptors, first_stream=0)
            return request
        for descriptor in descriptors:
            os.close(descriptor)
        os.waitpid(parent, 0)
        connection.sendall(b"%8d" % 0)


def ask_for_child(connection, request, descriptors):
    """The pid of a fork that is a true child of this process, to be waited for and signalled as usual."""
    prctl = ctypes.CDLL(None).prctl
    body = json.dumps(request).encode()
    with _ONE_AT_A_TIME:
        prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        socket.send_fds(connection, [b"%8d" % len(body)], descriptors)
        connection.sendall(body)
        # The child's pid, and a zero once it has been adopted, in either order.
        pid = sum(int(connection.recv(8, socket.MSG_WAITALL)) for _ in range(2))
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    return pid


def can_be_forked(command, env):
    """Whether this starts a local xdist worker, a probe, an isolated case or a rank."""
    if not isinstance(command, list) or command[0] != sys.executable or "-c" not in command[1:3]:
        return False
    # simcuda and coverage.py get into a new Python as it starts, and that is itself under test.
    if "simcuda" in command or any(re.match("HARNESS_SIMCUDA|COVERAGE_PROCESS_", name) for name in env):
        return False
    program = command[command.index("-c") + 1]
    return program == popen_bootstrapline or "child import main" in program


def fork_children():
    """From now on `subprocess` gets a fork of this process as it is now, wherever `can_be_forked`."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        run_program(serve_children(theirs))
    theirs.close()
    own_pid = os.getpid()
    start_anew = subprocess.Popen._execute_child

    def start(process, *arguments):
        given = inspect.signature(start_anew).bind(process, *arguments).arguments
        env = dict(given["env"] or os.environ)
        if os.getpid() != own_pid or not can_be_forked(given["args"], env):
            start_anew(process, *arguments)
            return
        request = {
            "command": given["args"],
            "cwd": str(Path(given["cwd"] or ".").resolve()),
            "env": env,
            "imports_from_cwd": True,
            "start_new_session": given["start_new_session"],
        }
        pipes = [given[end] for end in ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")]
        streams = enumerate([given["p2cread"], given["c2pwrite"], given["errwrite"]])
        process.pid = ask_for_child(ours, request, [own if end == -1 else end for own, end in streams])
        process._child_created = True
        process._close_pipe_fds(*pipes)

    subprocess.Popen._execute_child = start


def run_program(request):
    """Do what `python [-u] -c PROGRAM ARGUMENTS` does, and exit."""
    command = request["command"]
    if popen_bootstrapline in command:  # a worker has children of its own
        fork_children()
    start_as_python_would(request)
    if command[1] == "-u":
        encoding = os.environ.get("PYTHONIOENCODING", sys.stdout.encoding)
        unbuffered = io.FileIO(1, "w", closefd=False)
        sys.stdout = sys.__stdout__ = io.TextIOWrapper(unbuffered, encoding, write_through=True)
    program, *arguments = command[command.index("-c") + 1 :]
    sys.argv[:] = ["-c", *arguments]
    exec(program, {"__name__": "__main__"})
    sys.exit()


def start_as_python_would(request):
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.path[:0] = map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    importlib.invalidate_caches()
    sys.modules.pop("sitecustomize", None)
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")
    if request["imports_from_cwd"]:
        sys.path.insert(0, request["cwd"])


def main():
    del sys.path[0]  # this file's folder
    for name in sys.argv[2:]:
        importlib.import_module(name)
    inspect.stack()  # coverage.py calls it as it starts, and the first call looks at every module's file
    gc.freeze()  # so that no fork spends time on collecting, and so copying, what was imported
    request = serve_runs(socket.socket(fileno=int(sys.argv[1])))
    if request["module"] == "pytest" and sys.platform == "linux":
        fork_children()
    start_as_python_would(request)
    sys.argv[1:] = request["arguments"]
    runpy.run_module(request["module"], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
