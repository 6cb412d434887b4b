import asyncio


class Flight:
    task = None
    waiters = 0


class Cache:
    def __init__(self, fetch, limit):
        self._fetch = fetch
        self._places = asyncio.Semaphore(limit)
        self._values = {}
        self._flights = {}

    async def get(self, key):
        if key in self._values:
            return self._values[key]
        if key not in self._flights:
            flight = self._flights[key] = Flight()
            flight.task = asyncio.create_task(self._fly(key, flight))
        flight = self._flights[key]
        flight.waiters += 1
        try:
            return await asyncio.shield(flight.task)
        finally:
            flight.waiters -= 1
            if not flight.waiters:
                self._retire(key, flight)
                flight.task.cancel()

    def invalidate(self, key):
        self._values.pop(key, None)
        self._flights.pop(key, None)

    async def _fly(self, key, flight):
        try:
            async with self._places:
                value = await self._fetch(key)
            if self._flights.get(key) is flight:
                self._values[key] = value
            return value
        finally:
            self._retire(key, flight)

    def _retire(self, key, flight):
        if self._flights.get(key) is flight:
            del self._flights[key]
