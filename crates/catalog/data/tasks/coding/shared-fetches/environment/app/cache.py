import asyncio


class Cache:
    def __init__(self, fetch, limit):
        self._fetch = fetch
        self._places = asyncio.Semaphore(limit)
        self._values = {}
        self._running = {}

    async def get(self, key):
        if self._values.get(key) is not None:
            return self._values[key]
        if key in self._running:
            return await self._running[key]
        async with self._places:
            self._running[key] = asyncio.ensure_future(self._fetch(key))
            try:
                self._values[key] = await asyncio.shield(self._running[key])
            except asyncio.CancelledError:
                self._running[key].cancel()
                raise
            finally:
                del self._running[key]
        return self._values[key]

    def invalidate(self, key):
        self._values.pop(key, None)
