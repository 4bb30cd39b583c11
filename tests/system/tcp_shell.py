"""Usage: tcp_shell.py HOST COMMAND. Like ssh from the first test host, it carries the command's
input and output over TCP, where `on-host` would use pipes."""

import contextlib
import os
import socket
import subprocess
import sys
import threading

host, command = sys.argv[1:]
with socket.create_server(("10.77.0.1", 0)) as listener:
    redirection = f"exec 0<>/dev/tcp/10.77.0.1/{listener.getsockname()[1]} 1>&0"
    nowhere = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen(["on-host", host, f"{redirection}; {command}"], **nowhere)
    connection, _ = listener.accept()


def carry_input():
    while chunk := os.read(0, 65536):
        connection.sendall(chunk)
    connection.shutdown(socket.SHUT_WR)


threading.Thread(target=carry_input, daemon=True).start()
# A command that exits with input unread, such as a last heartbeat, resets the connection.
with contextlib.suppress(ConnectionResetError):
    while chunk := connection.recv(65536):
        sys.stdout.buffer.write(chunk)
        sys.stdout.flush()
