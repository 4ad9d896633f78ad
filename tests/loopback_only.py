"""Importing this makes any look-up of, or connection to, another host an error."""

import sys


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost", None):
        raise SystemExit(f"A test tried to reach {host}.")


sys.addaudithook(_refuse_other_hosts)
