"""Clients that do what httpx won't: stop halfway, leave, or not read."""

import http.client
import socket


def send(server, head, body=b"", length=None):
    """An open connection, on which `head` ("POST /path", and any header lines) and the body have been sent."""
    line, *headers = head.split("\n")
    headers += ["Host: localhost", f"Content-Length: {len(body) if length is None else length}"]
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall("\r\n".join([f"{line} HTTP/1.1", *headers, "", ""]).encode() + body)
    return connection


def read_reply(connection):
    """The status and the body."""
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, reply.read()
