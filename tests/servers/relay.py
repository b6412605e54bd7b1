"""A TCP relay on loopback, which stands between a client and a real server to add faults."""

import asyncio
import threading
from contextlib import suppress


class Relay:
    """Forwards its own `port` to a server's. Set `cut_after` to lose the server in mid-answer."""

    def __init__(self, server_port, round_trip=0.0):
        self._server_port, self._delay = server_port, round_trip / 2
        self.sent = self.received = 0
        """Bytes from the client, and to it."""
        self.cut_after = None
        """Once `received` passes this, every connection is dropped."""

    def __enter__(self):
        self._loop = loop = asyncio.new_event_loop()
        self._listener = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port = self._listener.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self):
        self._listener.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _serve(self, from_client, to_client):
        writers = [to_client]
        with suppress(OSError, ExceptionGroup, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server_port)
            writers.append(to_server)
            async with asyncio.TaskGroup() as tasks:
                for reader, writer in ((from_client, to_server), (from_server, to_client)):
                    under_way = asyncio.Queue(256)
                    tasks.create_task(self._take(reader, under_way))
                    tasks.create_task(self._give(under_way, writer, writer is to_client))
        for writer in writers:
            writer.close()

    async def _take(self, reader, under_way):
        while data := await reader.read(1 << 16):
            await under_way.put((self._loop.time() + self._delay, data))
        await under_way.put(None)

    async def _give(self, under_way, writer, to_client):
        while parcel := await under_way.get():
            due, data = parcel
            await asyncio.sleep(due - self._loop.time())
            if to_client:
                self.received += len(data)
            else:
                self.sent += len(data)
            if self.cut_after is not None and self.received > self.cut_after:
                raise ConnectionResetError
            writer.write(data)
            await writer.drain()
        writer.write_eof()
