CREATE TABLE customers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    email TEXT NOT NULL,
    phone TEXT,
    referrer INTEGER REFERENCES customers (id) ON DELETE SET NULL
);
CREATE TABLE subscriptions (
    customer INTEGER NOT NULL REFERENCES customers (id) ON DELETE CASCADE,
    list TEXT NOT NULL,
    PRIMARY KEY (customer, list)
) WITHOUT ROWID;
CREATE TABLE invoices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    customer INTEGER NOT NULL REFERENCES customers (id) ON DELETE CASCADE,
    amount TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'paid'))
);
CREATE TABLE lines (
    invoice INTEGER NOT NULL REFERENCES invoices (id) ON DELETE CASCADE,
    item TEXT NOT NULL
);
CREATE INDEX invoices_by_customer ON invoices (customer);
PRAGMA user_version = 1;
