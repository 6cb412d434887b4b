import re
import sqlite3
import sys
from decimal import ROUND_HALF_UP, Decimal


def cents(amount):
    if not re.fullmatch(r"-?([0-9]+|[0-9]{1,3}(,[0-9]{3})+)(\.[0-9]+)?", amount):
        sys.exit(f"malformed amount: {amount!r}")
    return int(Decimal(amount.replace(",", "")).quantize(Decimal("0.01"), ROUND_HALF_UP) * 100)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def rows(sql, *values):
    return db.execute(sql, values).fetchall()


def merge_customers():
    rows("UPDATE customers SET email = lower(trim(email))")
    rows("""CREATE TEMP TABLE merged AS SELECT * FROM
        (SELECT id, min(id) OVER (PARTITION BY email) AS keeper FROM customers) WHERE id > keeper""")
    rows("""UPDATE customers SET phone = (SELECT phone FROM merged JOIN customers other USING (id)
        WHERE keeper = customers.id AND phone NOTNULL ORDER BY id) WHERE phone ISNULL""")
    keys = rows("""SELECT it.name, key."from" FROM sqlite_schema it, pragma_foreign_key_list(it.name) key
        WHERE it.type = 'table' AND lower(key."table") = 'customers'""")
    for table, column in keys:
        place = f"{quoted(table)}.{quoted(column)}"
        rows(f"""UPDATE OR REPLACE {quoted(table)} SET {quoted(column)} = merged.keeper
            FROM merged WHERE merged.id = {place}""")
    rows("DELETE FROM customers WHERE id IN (SELECT id FROM merged)")
    rows("UPDATE customers SET referrer = NULL WHERE referrer = id")
    rows("CREATE UNIQUE INDEX customers_v2_email ON customers (email COLLATE NOCASE)")


def rebuild_invoices():
    [[table]] = rows("SELECT sql FROM sqlite_schema WHERE name = 'invoices'")
    indexes = rows("""SELECT sql FROM sqlite_schema
        WHERE type = 'index' AND lower(tbl_name) = 'invoices' AND sql NOTNULL""")
    counter = rows("SELECT * FROM sqlite_sequence WHERE name = 'invoices'")
    old = rows("SELECT id, customer, amount, state FROM invoices")
    rows("DROP TABLE invoices")
    rows(table.replace("amount TEXT", "cents INTEGER"))
    for number, customer, amount, state in old:
        rows("INSERT INTO invoices VALUES (?, ?, ?, ?)", number, customer, cents(amount), state)
    rows("DELETE FROM sqlite_sequence WHERE name = 'invoices'")
    db.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", counter)
    for [sql] in indexes:
        rows(sql)


db = sqlite3.connect(sys.argv[1], isolation_level=None)
rows("BEGIN IMMEDIATE")
if rows("PRAGMA user_version") != [(2,)]:
    triggers = rows("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'")
    for name, _ in triggers:
        rows(f"DROP TRIGGER {quoted(name)}")
    merge_customers()
    rebuild_invoices()
    for _, sql in triggers:
        rows(sql)
    rows("PRAGMA user_version = 2")
rows("COMMIT")
