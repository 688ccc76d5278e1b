"""MinIO on loopback, behind a relay that can hold each request as a distant server would."""

import asyncio
import contextlib
import os
import socket
import threading
from collections.abc import Iterator
from pathlib import Path

from sandbox import BUCKET, HOST, Sandbox

ROOT = f"s3://{BUCKET}"
_METHODS = (b"GET ", b"PUT ", b"HEAD ", b"POST ", b"DELETE ")


class Relay:
    def __init__(self, port: int) -> None:
        self._port, self.delay, self.requests = port, 0.0, 0
        self._listener = socket.create_server((HOST, 0))
        self.url = f"http://{HOST}:{self._listener.getsockname()[1]}"
        threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True).start()

    async def _serve(self) -> None:
        await (await asyncio.start_server(self._join, sock=self._listener)).serve_forever()

    async def _join(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, onward = await asyncio.open_connection(HOST, self._port)
        for each in (writer, onward):
            each.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.gather(self._copy(reader, onward), self._copy(answers, writer))

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                if data.startswith(_METHODS):
                    self.requests += 1
                    await asyncio.sleep(self.delay)
                writer.write(data)
                await writer.drain()


@contextlib.contextmanager
def minio(scratch: Path) -> Iterator[Sandbox]:
    with Sandbox(scratch / "sandbox") as sandbox:
        sandbox.start_s3()
        os.environ |= {k: v for k, v in sandbox.environment.items() if k.startswith("AWS_")}
        yield sandbox
