import contextlib
import sqlite3
from pathlib import Path

from grading import case, expect, finish, python, test

SCHEMA = Path("/tests/schema.sql").read_text()
ROWS = """
INSERT INTO customers VALUES (1, ' Ann@X.org', NULL, 4), (2, 'bob@x.org', '2', 3),
    (3, 'ann@x.org ', NULL, NULL), (4, 'ANN@x.org', '4', 2), (5, 'É@x.org', NULL, NULL),
    (6, 'é@x.org', NULL, NULL), (7, 'ann@x.org', '7', NULL), (8, 'Bob@x.org', '8', NULL);
INSERT INTO subscriptions VALUES (1, 'news'), (3, 'news'), (3, 'tips'), (4, 'tips'), (8, 'news');
INSERT INTO invoices VALUES (1, 1, '1,234.5', 'paid'), (2, 3, '1.005', 'open'),
    (4, 8, '-0.125', 'open'), (5, 7, '90071992547409.93', 'open'), (6, 5, '7', 'open'),
    (9, 2, '0', 'open');
DELETE FROM invoices WHERE id = 9;
INSERT INTO lines VALUES (1, 'a'), (2, 'b'), (4, 'c');
"""
SITE = """
CREATE TABLE "call log" (id INTEGER PRIMARY KEY, "from" REFERENCES Customers ON DELETE CASCADE,
    "to" REFERENCES customers (id), bill REFERENCES invoices (id), customer);
INSERT INTO "call log" VALUES (3, 3, 8, 4, 3);
CREATE TABLE audit (what);
CREATE TRIGGER "on change" AFTER UPDATE ON customers BEGIN INSERT INTO audit VALUES ('c'); END;
CREATE TRIGGER billed AFTER INSERT ON Invoices BEGIN INSERT INTO audit VALUES ('i'); END;
CREATE TRIGGER frozen BEFORE UPDATE ON "call log" BEGIN SELECT raise(ABORT, 'frozen'); END;
CREATE INDEX unpaid ON invoices (id) WHERE state = 'open';
CREATE VIEW debtors AS SELECT DISTINCT customer FROM invoices WHERE state = 'open';
"""
# The database is made, migrated and dumped on the submission's side, and examined on ours.
DRIVER = """
import sqlite3, subprocess, tempfile
path, result = tempfile.mkdtemp() + "/billing.db", []
def state(code):
    db = sqlite3.connect(path)
    db.execute("PRAGMA journal_mode = DELETE")
    result.append([code, db.serialize().hex()])
    db.close()
sqlite3.connect(path).executescript(given[0]).connection.close()
state(None)
for _ in range(given[1]):
    state(subprocess.run(["python3", "/app/migrate.py", path]).returncode)
"""
REFUSED = "refused"
NEW = "INSERT INTO invoices (customer, cents) VALUES (1, 5)"
# Statements, and what the last of them gives.
CHECKS = {
    "the version is 2": ("PRAGMA user_version", [(2,)]),
    "customers are merged": (
        "SELECT id, email, phone, referrer FROM customers ORDER BY id",
        [
            (1, "ann@x.org", "4", None),
            (2, "bob@x.org", "2", 1),
            (5, "É@x.org", None, None),
            (6, "é@x.org", None, None),
        ],
    ),
    "subscriptions are merged": (
        "SELECT customer, list FROM subscriptions ORDER BY 1, 2",
        [(1, "news"), (1, "tips"), (2, "news")],
    ),
    "amounts are exact": (
        "SELECT cents FROM invoices ORDER BY id",
        [(123450,), (101,), (-13,), (9007199254740993,), (700,)],
    ),
    "invoices keep the rest": (
        "SELECT id, customer, state FROM invoices WHERE id < 5 ORDER BY id",
        [(1, 1, "paid"), (2, 1, "open"), (4, 2, "open")],
    ),
    "the amount is gone": (
        "SELECT 1 FROM pragma_table_xinfo('invoices') WHERE name = 'amount'",
        [],
    ),
    "no key dangles": ("PRAGMA foreign_key_check", []),
    "cents are required": ("INSERT INTO invoices (customer) VALUES (1)", REFUSED),
    "emails are unique": ("INSERT INTO customers (email) VALUES ('BOB@x.org')", REFUSED),
    "states are still checked": ("UPDATE invoices SET state = 'lost'", REFUSED),
    "deletions still cascade": (
        "DELETE FROM customers WHERE id = 1; SELECT item FROM lines",
        [("c",)],
    ),
    "invoice ids are not used again": (f"{NEW} RETURNING id > 9, state", [(1, "open")]),
    "customer ids are not used again": (
        "INSERT INTO customers (email) VALUES ('n') RETURNING id > 8",
        [(1,)],
    ),
}
SITE_CHECKS = {
    "a site's keys follow the merge": ('SELECT * FROM "call log"', [(3, 1, 2, 4, 3)]),
    "no trigger was set off": ("SELECT * FROM audit", []),
    "triggers still work": (
        f"{NEW}; UPDATE customers SET phone = '' WHERE id = 1; SELECT * FROM audit",
        [("i",), ("c",)],
    ),
    "views still work": ("SELECT * FROM debtors ORDER BY 1", [(1,), (2,), (5,)]),
    "indexes are kept": (
        "SELECT count(*) FROM pragma_index_list('invoices') WHERE name IN ('unpaid', 'invoices_by_customer')",
        [(2,)],
    ),
}
migrations = {}


def migrated(script, times=1):
    """The exit code and the database, before the first run and after each."""
    if (script, times) not in migrations:
        migrations[script, times] = python(DRIVER, [SCHEMA + script, times])
    return migrations[script, times]


def opened(image):
    db = sqlite3.connect(":memory:", isolation_level=None)
    db.deserialize(bytes.fromhex(image))
    db.execute("PRAGMA foreign_keys = ON")
    return db


def contents(image):
    db = opened(image)
    return [*db.iterdump(), *db.execute("PRAGMA user_version")]


def gives(script, statements, wanted):
    code, image = migrated(script)[1]
    expect(code, 0, "the exit code")
    db, got = opened(image), REFUSED
    with contextlib.suppress(sqlite3.IntegrityError):
        got = [db.execute(it).fetchall() for it in statements.split("; ")][-1]
    expect(got, wanted, statements)


for script, checks in ((ROWS, CHECKS), (ROWS + SITE, SITE_CHECKS)):
    for name, row in checks.items():
        case(name, gives, script, *row)
emptied = ROWS + "DELETE FROM lines; DELETE FROM invoices;"
case("nor are the ids of an emptied table", gives, emptied, f"{NEW} RETURNING id > 9", [(1,)])


@test
def a_second_run_changes_nothing():
    _, (first, once), (second, twice) = migrated(ROWS + SITE, 2)
    expect([first, second, contents(twice)], [0, 0, contents(once)])


@test
def a_malformed_amount_changes_nothing():
    for amount in ("1,23", "1e3", "5.", "1234,567"):
        spoil = f"UPDATE invoices SET amount = '{amount}' WHERE id = 6;"
        (_, before), (code, after) = migrated(ROWS + spoil + SITE)
        expect([code, contents(after)], [1, contents(before)], amount)


finish()
