import random

from grading import case, expect, finish, python

DRIVER = """
import h11

def parse(role, pieces):
    connection, messages, message = h11.Connection(getattr(h11, role)), [], None
    request = h11.Request(method="GET", target="/", headers=[("Host", "a")])
    def send(head):
        connection.send(head)
        connection.send(h11.EndOfMessage())
    if role == "CLIENT":
        send(request)
    for piece in pieces:
        connection.receive_data(piece.encode())
        while (event := connection.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Data):
                message[1] += bytes(event.data).decode()
            elif isinstance(event, h11.EndOfMessage):
                messages.append(message + [len(event.headers)])
                if role == "SERVER":
                    send(h11.Response(status_code=204, headers=[]))
                connection.start_next_cycle()
                if role == "CLIENT":
                    send(request)
            else:
                message = [event.target.decode() if role == "SERVER" else event.status_code, ""]
    return messages

result = []
for pieces in given[1]:
    try:
        result.append(parse(given[0], pieces))
    except h11.RemoteProtocolError:
        result.append("refused")
"""
SHORT = "GET /s HTTP/1.1\r\nHost: a\r\n\r\n"
LONG = f"GET /l HTTP/1.1\r\nHost: a\r\nCookie: {'c' * 60}\r\n\r\n"
SIZED = "PUT /p HTTP/1.1\r\nHost: a\r\nContent-Length: 6\r\n\r\na\r\n\r\nb"
CHUNKED = "POST /c HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
CHUNKS = "3\r\nabc\r\nA;x=y\r\n0123\r\n6789\r\n0\r\n"
BODY = "abc0123\r\n6789"
ANSWER = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
STREAMS = {
    "one request": ("SERVER", LONG, [["/l", "", 0]]),
    "a short request after a long one": ("SERVER", LONG + SHORT, [["/l", "", 0], ["/s", "", 0]]),
    "a body of known length": ("SERVER", SIZED + SHORT, [["/p", "a\r\n\r\nb", 0], ["/s", "", 0]]),
    "a chunked request": ("SERVER", CHUNKED + CHUNKS + "\r\n", [["/c", BODY, 0]]),
    "trailers": ("SERVER", CHUNKED + CHUNKS + "A: b\r\n\r\n", [["/c", BODY, 1]]),
    "responses": (
        "CLIENT",
        ANSWER + CHUNKS + "\r\nHTTP/1.1 204 No Content\r\n\r\n",
        [[200, BODY, 0], [204, "", 0]],
    ),
    "a chunk with a bad end is refused": ("SERVER", CHUNKED + "1\r\na\rX0\r\n\r\n", "refused"),
    "a bad chunk size is refused": ("SERVER", CHUNKED + "z\r\na\r\n0\r\n\r\n", "refused"),
}


def parses(role, stream, wanted):
    dice, places = random.Random(1), range(1, len(stream))
    cuts = [[], list(places), *([it] for it in places)]
    cuts += [sorted(dice.sample(places, 12)) for _ in range(20)]
    ways = [[stream[a:b] for a, b in zip([0, *it], [*it, None], strict=True)] for it in cuts]
    for pieces, got in zip(ways, python(DRIVER, [role, ways]), strict=True):
        expect(got, wanted, f"received as {pieces}")


for name, row in STREAMS.items():
    case(f"{name}, however it is split", parses, *row)
finish()
