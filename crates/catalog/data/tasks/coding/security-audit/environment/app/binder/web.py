"""Routing, storage and signatures."""

import hashlib
import hmac
import os
import sqlite3
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ["BINDER_DATA"]).resolve()
SECRET = os.environ["BINDER_SECRET"].encode()

db = sqlite3.connect(DATA / "binder.db", isolation_level=None)
db.row_factory = sqlite3.Row
db.executescript("""
    CREATE TABLE IF NOT EXISTS users (
        id INTEGER PRIMARY KEY AUTOINCREMENT, email TEXT UNIQUE, password BLOB, salt BLOB,
        name TEXT DEFAULT '', bio TEXT DEFAULT '', admin INTEGER DEFAULT 0,
        ordering TEXT DEFAULT 'title', theme TEXT DEFAULT 'light');
    CREATE TABLE IF NOT EXISTS documents (
        id INTEGER PRIMARY KEY AUTOINCREMENT, owner INTEGER, title TEXT, body TEXT,
        created TEXT DEFAULT CURRENT_TIMESTAMP);
    CREATE TABLE IF NOT EXISTS revisions (id INTEGER PRIMARY KEY, document INTEGER, body TEXT);
    CREATE TABLE IF NOT EXISTS shares (document INTEGER, reader INTEGER);
    CREATE TABLE IF NOT EXISTS comments (
        id INTEGER PRIMARY KEY, document INTEGER, author INTEGER, body TEXT);
    CREATE TABLE IF NOT EXISTS outbox (recipient TEXT, message TEXT);
""")
routes = {}


class Refused(Exception):
    pass


@dataclass
class Request:
    method: str
    path: str
    args: dict[str, str]
    user: int | None  # From the session, which a handler may change by setting this.


@dataclass
class Response:
    body: str | bytes = ""
    status: int = 200
    kind: str = "text/html; charset=utf-8"
    location: str | None = None


def route(method, path, access="user"):
    def register(handler):
        routes[method, path] = handler, access
        return handler

    return register


def one(sql, *values):
    row = db.execute(sql, values).fetchone()
    if row is None:
        raise Refused
    return row


def sign(purpose, message):
    key = hmac.digest(SECRET, purpose.encode(), hashlib.sha256)
    return hmac.new(key, message.encode(), hashlib.sha256).hexdigest()


def redirect(location):
    return Response(status=303, location=location)


def dispatch(request):
    if (request.method, request.path) not in routes:
        return Response(f"Nothing at {request.path}", 404, "text/plain")
    handler, access = routes[request.method, request.path]
    try:
        if access != "public":
            user = one("SELECT admin FROM users WHERE id = ?", request.user)
            if access == "admin" and not user["admin"]:
                raise Refused
        return handler(request)
    except Refused:
        return Response("Not allowed", 403)
    except (KeyError, ValueError, OSError, sqlite3.Error):
        return Response("Bad request", 400)
