-- The orders are made up.
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer TEXT NOT NULL,
    country TEXT NOT NULL,
    product TEXT NOT NULL,
    amount REAL NOT NULL
);

INSERT INTO orders (customer, country, product, amount) VALUES
    ('c1@example.org', 'Norway', 'desk', 420.00),
    ('c2@example.org', 'Spain', 'chair', 135.50),
    ('c3@example.org', 'Norway', 'lamp', 62.25),
    ('c4@example.org', 'Ireland', 'desk', 398.00),
    ('c1@example.org', 'Norway', 'shelf', 210.00),
    ('c5@example.org', 'Spain', 'lamp', 58.75),
    ('c6@example.org', 'Ireland', 'chair', 149.00),
    ('c3@example.org', 'Norway', 'chair', 140.25),
    ('c2@example.org', 'Spain', 'shelf', 199.00),
    ('c7@example.org', 'Norway', 'desk', 415.00),
    ('c4@example.org', 'Ireland', 'lamp', 64.00),
    ('c8@example.org', 'Spain', 'desk', 405.50);
