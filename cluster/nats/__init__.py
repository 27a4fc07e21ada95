"""The bus, the journal and the file store, on NATS."""
