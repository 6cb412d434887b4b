"""Send 100 KB prompts to OPENAI_BASE_URL, and print the median latency and the throughput.

It uses bare sockets, so that the client costs little beside what it measures.
"""

import json
import os
import random
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from urllib.parse import urlsplit

PROMPT_BYTES = 100_000
WARM_UP = 5


def history() -> bytes:
    """Forty messages of made-up words, as JSON."""
    rng = random.Random(0)
    text = "".join(rng.choices("etaoinshrdlucmfw    ", k=PROMPT_BYTES))
    size = PROMPT_BYTES // 40
    messages = [
        {"role": ("user", "assistant")[index % 2], "content": text[index * size :][:size]}
        for index in range(40)
    ]
    return json.dumps(messages)[1:-1].encode()


def send(count: int, messages: bytes) -> list[float]:
    """As an agent does, each call repeats the history and adds a message. Gives each one's time."""
    url = urlsplit(os.environ["OPENAI_BASE_URL"])
    head = (
        f"POST {url.path}/chat/completions HTTP/1.1\r\nHost: {url.netloc}\r\n"
        f"Authorization: Bearer {os.environ['OPENAI_API_KEY']}\r\n"
        "Content-Type: application/json\r\nContent-Length: "
    ).encode()
    seconds = []
    with socket.create_connection((url.hostname, url.port or 80), timeout=120) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = connection.makefile("rb")
        for _ in range(count):
            last = b'{"role":"user","content":"%d"}' % time.monotonic_ns()
            body = b'{"model":"m","messages":[%s,%s]}' % (messages, last)
            request = b"%s%d\r\n\r\n%s" % (head, len(body), body)
            started = time.perf_counter()
            connection.sendall(request)
            status, length = answers.readline(), 0
            while line := answers.readline().strip().lower():
                if line.startswith(b"content-length:"):
                    length = int(line.partition(b":")[2])
            answer = answers.read(length)
            seconds.append(time.perf_counter() - started)
            if b" 200 " not in status or b"Done." not in answer:
                sys.exit(f"unexpected answer: {status!r} {answer[:300]!r}")
    return seconds


def main() -> None:
    calls, connections = map(int, sys.argv[1:])
    messages = history()
    latency = median(send(WARM_UP + calls, messages)[WARM_UP:])
    started = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        each = [max(1, calls // connections)] * connections
        sent = sum(map(len, pool.map(send, each, [messages] * connections)))
    rate = sent / (time.perf_counter() - started)
    print(json.dumps({"median_ms": latency * 1000, "rate": rate, "calls": WARM_UP + calls + sent}))


if __name__ == "__main__":
    main()
