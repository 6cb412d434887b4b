import contextlib
import http.client
import itertools
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from grading import expect, finish, require, run, started, test

ports = itertools.count(8100)
INVALID, NOT_FOUND = (400, {"error": "invalid"}), (404, {"error": "not_found"})
POOR = (409, {"error": "insufficient_funds"})


def postings(**amounts):
    return {"postings": [{"account": name, "amount": it} for name, it in amounts.items()]}


class Client:
    def __init__(self, port, folder):
        self.port, self.folder = port, folder

    def ask(self, path, body=None, key=None):
        text = body if body is None or isinstance(body, str) else json.dumps(body)
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, 30)) as line:
            line.request("GET" if body is None else "POST", path, text, headers)
            answer = line.getresponse()
            return answer.status, json.loads(answer.read())

    def pay(self, key, **amounts):
        return self.ask("/transfers", postings(**amounts), key)

    def balances(self, *names):
        return [self.ask(f"/accounts/{it}")[1]["balance"] for it in names]


@contextlib.contextmanager
def service(folder=None, **accounts):
    client = Client(next(ports), folder or run("mktemp", "-d").stdout.strip())
    with started("/app/serve", str(client.port), client.folder) as process:
        deadline = time.monotonic() + 20
        while True:
            with contextlib.suppress(ConnectionError):
                client.ask("/")
                break
            require(process.poll() is None, "the service ended")
            if time.monotonic() > deadline:
                raise TimeoutError("the service never listened")
            time.sleep(0.03)
        for name, balance in accounts.items():
            account = {"id": name, "balance": balance}
            expect(client.ask("/accounts", account), (201, account))
        yield client


def at_once(function, count):
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(function, range(count)))


@test
def transfers_apply_wholly_or_not_at_all():
    with service(a=100, b=0, c=5) as it:
        expect(it.ask("/accounts", {"id": "a", "balance": 1}), (409, {"error": "exists"}))
        expect(it.pay("1", a=-30, b=20, c=10), (201, {"id": 1}))
        expect(it.pay("2", b=26, a=-10, c=-16), POOR)
        expect(it.pay("3", a=-999, nobody=999), NOT_FOUND)
        expect(it.pay("4", a=-70, b=70), (201, {"id": 2}))
        expect(it.balances("a", "b", "c"), [0, 90, 15])
        for path in ("/accounts/nobody", "/accounts/nobody/entries", "/accounts/a/other", "/x"):
            expect(it.ask(path), NOT_FOUND, path)


@test
def malformed_requests_are_refused():
    with service(a=10, b=0) as it:
        bodies = ["{", "[]", "null", {"id": "x"}, {"id": "x", "balance": 1, "note": 1}]
        bodies += [{"id": name, "balance": 1} for name in ("", "X", "x\n", "x" * 33, "٣", 7)]
        bodies += [{"id": "x", "balance": sum} for sum in (-1, True, 1.0, "1", 10**15 + 1)]
        for body in bodies:
            expect(it.ask("/accounts", body), INVALID, repr(body))
        debit, credit = postings(a=-1, b=1)["postings"]
        lists = [[], None, [debit, 1], [debit, credit | {"note": 1}], [debit, credit] * 2]
        lists += [[debit, credit | {"account": name}] for name in ([], "B")]
        bodies = [postings(a=-1, b=2), postings(a=0, b=0), postings(a=-1, b=True)]
        for body in bodies + [{"postings": it} for it in lists]:
            expect(it.ask("/transfers", body, "k"), INVALID, repr(body))
        expect(it.pay(None, a=-1, b=1), INVALID, "with no key")
        expect(it.pay("k", a=-1, b=1), (201, {"id": 1}), "with a key that only had 400s")


@test
def answers_are_remembered_by_key():
    with service(a=10, b=0) as it:
        expect(it.pay("poor", b=-5, a=5), POOR)
        expect(it.pay("lost", a=-1, c=1), NOT_FOUND)
        expect(it.pay("k", a=-10, b=10), (201, {"id": 1}))
        it.ask("/accounts", {"id": "c", "balance": 0})
        same = json.dumps(
            {"postings": [{"amount": -10, "account": "a"}, {"amount": 10, "account": "b"}]},
            indent=1,
        )
        expect(it.ask("/transfers", same, "k"), (201, {"id": 1}))
        expect(it.pay("k", b=10, a=-10), (422, {"error": "key_reused"}))
        expect(it.pay("k", a=-10, b=9), INVALID)
        expect(it.pay("poor", b=-5, a=5), POOR)
        expect(it.pay("lost", a=-1, c=1), NOT_FOUND)
        expect(it.balances("a", "b"), [0, 10])


@test
def entries_come_in_pages():
    with service(a=100, b=0, c=0) as it:
        for n in range(1, 25):
            it.pay(str(n), **{"a": -1, "b" if n % 2 else "c": 1})
        rows = [{"transfer": 2 * n, "amount": 1, "balance": n} for n in range(1, 13)]
        for query, entries, following in [
            ("limit=5", rows[:5], 10),
            ("after=11&limit=6", rows[5:11], 22),
            ("after=12&limit=6", rows[6:], None),
            ("after=24", [], None),
        ]:
            page = {"entries": entries, "next": following}
            expect(it.ask(f"/accounts/c/entries?{query}"), (200, page), query)
        expect(it.ask("/accounts/a/entries")[1]["next"], 20)
        for query in ("limit=0", "limit=101", "limit=", "limit=1_0", "after=-1", "after=x"):
            expect(it.ask(f"/accounts/a/entries?{query}"), INVALID, query)


@test
def racing_clients_cannot_overdraw_or_pay_twice():
    with service(a=25, b=0) as it:
        answers = at_once(lambda n: it.pay(f"k{n // 4}", a=-1, b=1), 160)
        expect(answers, [answers[n - n % 4] for n in range(160)], "answers to the same key")
        ids = sorted(body["id"] for status, body in answers[::4] if status == 201)
        expect(ids, list(range(1, 26)), "ids")
        expect(it.balances("a", "b"), [0, 25])


@test
def a_stalled_client_holds_up_nobody():
    with service(a=1, b=0) as it, socket.create_connection(("127.0.0.1", it.port)) as stalled:
        head = "POST /transfers HTTP/1.1\r\nHost: a\r\nIdempotency-Key: s\r\nContent-Length: 80"
        stalled.sendall(f"{head}\r\n\r\n{{".encode())
        time.sleep(0.2)
        expect(it.pay("k", a=-1, b=1), (201, {"id": 1}))


@test
def a_kill_under_load_loses_nothing():
    answered = {}

    def pay(client, n):
        with contextlib.suppress(OSError, http.client.HTTPException, ValueError):
            answered[n] = client.pay(f"k{n}", a=-2, b=1, c=1)

    with ThreadPoolExecutor(8) as pool, service(a=1000, b=0, c=0) as it:
        expect(it.pay("poor", b=-1, a=1), POOR)
        [pool.submit(pay, it, n) for n in range(150)][20].result()
    with service(it.folder) as it:
        a, b, c = it.balances("a", "b", "c")
        require(a + b + c == 1000 and b == c >= len(answered), f"balances {a}, {b} and {c}")
        again = at_once(lambda n: it.pay(f"k{n}", a=-2, b=1, c=1), 150)
        expect({n: again[n] for n in answered}, answered, "answers given before the kill")
        expect(sorted(body["id"] for _, body in again), list(range(1, 151)), "ids")
        expect(it.pay("poor", b=-1, a=1), POOR)
        expect(it.balances("a", "b", "c"), [700, 150, 150])


finish()
