import json
import re
import sqlite3
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

db, lock = sqlite3.connect(f"{sys.argv[2]}/ledger.db", check_same_thread=False), threading.Lock()
db.executescript("""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS accounts (id PRIMARY KEY, balance);
    CREATE TABLE IF NOT EXISTS entries (transfer, account, amount, balance);
    CREATE TABLE IF NOT EXISTS answers (key PRIMARY KEY, request, answer);
""")
NOT_FOUND = 404, {"error": "not_found"}


def need(holds):
    if not holds:
        raise ValueError


def id_and_integer(value, id_key, integer_key):
    need(isinstance(value, dict) and value.keys() == {id_key, integer_key})
    name, number = value[id_key], value[integer_key]
    need(isinstance(name, str) and re.fullmatch("[a-z0-9-]{1,32}", name))
    need(type(number) is int and abs(number) <= 10**15)
    return name, number


def balance(name):
    row = db.execute("SELECT balance FROM accounts WHERE id = ?", [name]).fetchone()
    return row and row[0]


def create(body):
    name, opening = id_and_integer(body, "id", "balance")
    need(opening >= 0)
    added = db.execute("INSERT OR IGNORE INTO accounts VALUES (?, ?)", [name, opening]).rowcount
    return (201, body) if added else (409, {"error": "exists"})


def apply(amounts):
    if any(balance(it) is None for it in amounts):
        return NOT_FOUND
    after = {name: balance(name) + amount for name, amount in amounts.items()}
    if min(after.values()) < 0:
        return 409, {"error": "insufficient_funds"}
    [number] = db.execute("SELECT coalesce(max(transfer), 0) + 1 FROM entries").fetchone()
    for name, left in after.items():
        db.execute("UPDATE accounts SET balance = ? WHERE id = ?", [left, name])
        db.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", [number, name, amounts[name], left])
    return 201, {"id": number}


def transfer(body, key):
    need(key and isinstance(body, dict) and body.keys() == {"postings"})
    need(isinstance(body["postings"], list))
    amounts = dict(id_and_integer(it, "account", "amount") for it in body["postings"])
    need(len(amounts) == len(body["postings"]) >= 2)
    need(all(amounts.values()) and sum(amounts.values()) == 0)
    request = json.dumps(body, sort_keys=True)
    if known := db.execute("SELECT request, answer FROM answers WHERE key = ?", [key]).fetchone():
        return json.loads(known[1]) if known[0] == request else (422, {"error": "key_reused"})
    answer = apply(amounts)
    db.execute("INSERT INTO answers VALUES (?, ?, ?)", [key, request, json.dumps(answer)])
    return answer


def entries(name, query):
    given = {"after": "0", "limit": "20"} | dict(parse_qsl(query, keep_blank_values=True))
    need(len(given) == 2 and all(re.fullmatch("[0-9]+", it) for it in given.values()))
    after, limit = min(int(given["after"]), 10**18), int(given["limit"])
    need(1 <= limit <= 100)
    if balance(name) is None:
        return NOT_FOUND
    sql = "SELECT * FROM entries WHERE account = ? AND transfer > ? ORDER BY transfer LIMIT ?"
    rows = db.execute(sql, [name, after, limit + 1]).fetchall()
    listed = [{"transfer": it[0], "amount": it[2], "balance": it[3]} for it in rows[:limit]]
    return 200, {"entries": listed, "next": rows[limit - 1][0] if len(rows) > limit else None}


class Handler(BaseHTTPRequestHandler):
    def route(self, body):
        url = urlsplit(self.path)
        match self.command, url.path.split("/")[1:]:
            case "POST", ["accounts"]:
                return create(json.loads(body))
            case "POST", ["transfers"]:
                return transfer(json.loads(body), self.headers["Idempotency-Key"])
            case "GET", ["accounts", name] if balance(name) is not None:
                return 200, {"id": name, "balance": balance(name)}
            case "GET", ["accounts", name, "entries"]:
                return entries(name, url.query)
        return NOT_FOUND

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            with lock, db:
                status, answer = self.route(body)
        except ValueError:
            status, answer = 400, {"error": "invalid"}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
