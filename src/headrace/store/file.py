"""The store's file and its schema."""

from pathlib import Path

from headrace.database import Database, private_folder

FORMAT = 1
_SCHEMA = """
CREATE TABLE blobs (digest BLOB NOT NULL UNIQUE, uses INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE doubts (damage TEXT PRIMARY KEY);
CREATE TABLE collections (name TEXT PRIMARY KEY, revision INTEGER NOT NULL);
CREATE TABLE identities (collection TEXT, job TEXT, identity TEXT, PRIMARY KEY (collection, job));
CREATE TABLE documents (
    collection TEXT NOT NULL, id TEXT NOT NULL, part TEXT NOT NULL, job TEXT NOT NULL,
    key TEXT, digest TEXT, access TEXT NOT NULL, body BLOB, provisional INTEGER NOT NULL
);
CREATE UNIQUE INDEX documents_by_id ON documents (collection, id, part, job);
CREATE INDEX documents_by_key ON documents (key, collection) WHERE key NOT NULL;
CREATE TABLE cache (key TEXT NOT NULL UNIQUE, bodies BLOB NOT NULL, outline BLOB NOT NULL);
CREATE TABLE cache_uses (
    job TEXT, output TEXT, id TEXT, key TEXT, PRIMARY KEY (job, output, id, key)
) WITHOUT ROWID;
CREATE INDEX cache_uses_by_key ON cache_uses (key);
CREATE TABLE cache_loose (job TEXT, key TEXT, PRIMARY KEY (job, key)) WITHOUT ROWID;
CREATE TABLE batches (number INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE inbox (
    position INTEGER PRIMARY KEY AUTOINCREMENT, collection TEXT NOT NULL, batch INTEGER NOT NULL,
    ingest TEXT NOT NULL, records INTEGER NOT NULL, size INTEGER NOT NULL, applied INTEGER NOT NULL
);
CREATE INDEX inbox_unapplied ON inbox (collection) WHERE NOT applied;
CREATE TABLE transactions (
    number INTEGER PRIMARY KEY AUTOINCREMENT, collection TEXT NOT NULL, name TEXT,
    ingests INTEGER NOT NULL, used REAL NOT NULL, broken TEXT, UNIQUE (collection, name)
);
CREATE TABLE uncommitted (
    batch INTEGER PRIMARY KEY, owner INTEGER NOT NULL, records INTEGER NOT NULL,
    size INTEGER NOT NULL
)
"""


def store_path(state: Path) -> Path:
    return state / "store.db"


def open_store(state: Path, *, create: bool, durable: bool = True) -> Database:
    """With `create=False`, a store that does not exist reads as an empty one."""
    path = store_path(private_folder(state) if create else state)
    database = Database(path if create or path.exists() else None, durable=durable, page_size=16384)
    try:
        database.install(_SCHEMA, FORMAT)
    except BaseException:
        database.close()
        raise
    return database
