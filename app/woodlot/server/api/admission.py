"""Giving each request its part of the memory budget, from its first byte until its client has the reply."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from woodlot.limits import MIB
from woodlot.server.jobs.pool import WorkPool
from woodlot.server.jobs.stopping import stop_signal


def with_budget(app: ASGIApp, pool: WorkPool) -> ASGIApp:
    async def admit(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_drain(message: Message) -> None:
            if (n_bytes := len(message.get("body", b""))) < MIB or message.get("more_body"):
                await send(message)
                return
            work.memory.try_hold({"reply": n_bytes})
            await send({**message, "more_body": True})
            await send({"type": "http.response.body"})  # which waits until the client has read the rest

        with pool.request(stop_signal(scope)) as work:
            await app(scope, receive, send_and_drain)

    return admit
