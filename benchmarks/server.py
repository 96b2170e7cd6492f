"""The server that benchmarks measure: the same real process that the tests use."""

from tests.support.server import Server, free_port, post_table, running_server, wait_until

__all__ = ["Server", "free_port", "post_table", "running_server", "wait_until"]
