//! One committed state, for reading.

use std::{
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use redb::{ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use super::{
    Result, Snapshot, StoreError,
    rows::{self, Raw, Rows},
    segments::Extent,
};
use crate::store::{
    Key,
    backend::{Found, IsReplaced, Scan},
    tables::Table,
};

type Stored = ReadOnlyTable<Raw, Raw>;

pub struct View {
    base: Arc<Base>,
    /// Laid over `base`.
    recent: Rows,
}

/// What redb has.
struct Base {
    /// For each table its rows, then its indexes; each opened when first used.
    tables: Vec<Vec<OnceLock<Option<Stored>>>>,
    transaction: ReadTransaction,
    bodies: Arc<Path>,
    has_failed: AtomicBool,
}

impl View {
    pub fn of(database: &impl ReadableDatabase, bodies: Arc<Path>) -> Result<Self> {
        let slots = |table: &Table| (0..=table.indexes().len()).map(|_| OnceLock::new()).collect();
        let tables = Table::ALL.iter().map(slots).collect();
        let base = Base { tables, transaction: database.begin_read()?, bodies, has_failed: false.into() };
        Ok(Self { base: Arc::new(base), recent: Rows::default() })
    }

    pub fn with(&self, recent: Rows) -> Self {
        Self { base: self.base.clone(), recent }
    }

    /// Whether redb has reported an error, after which it reports nothing else.
    pub fn has_failed(&self) -> bool {
        self.base.has_failed.load(Relaxed)
    }
}

impl Base {
    fn checked<T>(&self, result: Result<T, impl Into<redb::Error>>) -> Result<T> {
        result.map_err(StoreError::from).inspect_err(|_| self.has_failed.store(true, Relaxed))
    }

    /// `None` until something is written to it.
    fn table(&self, table: Table, index: Option<usize>) -> Result<Option<&Stored>> {
        let slot = &self.tables[table as usize][index.map_or(0, |index| index + 1)];
        if let Some(open) = slot.get() {
            return Ok(open.as_ref());
        }
        let open = match self.transaction.open_table(TableDefinition::new(&rows::name_of(table, index))) {
            Err(TableError::TableDoesNotExist(_)) => None,
            other => Some(self.checked(other)?),
        };
        Ok(slot.get_or_init(|| open).as_ref())
    }

    fn value(&self, table: Table, stored: &[u8]) -> Result<Bytes> {
        if table == Table::Bodies {
            return Extent::from_bytes(stored)?.read(&self.bodies);
        }
        rows::without_positions(table, stored).map(Bytes::copy_from_slice)
    }

    fn get(&self, table: Table, key: &[u8]) -> Result<Option<Bytes>> {
        let Some(rows) = self.table(table, None)? else { return Ok(None) };
        self.checked(rows.get(key))?.map(|stored| self.value(table, stored.value())).transpose()
    }

    fn scan(&self, table: Table, scan: &Scan, is_replaced: IsReplaced) -> Result<Vec<Found>> {
        let Some(rows) = self.table(table, scan.index)? else { return Ok(Vec::new()) };
        let (mut range, mut found) = (self.checked(rows.range(&scan.from.0[..]..&scan.to.0[..]))?, Vec::new());
        while found.len() < scan.limit
            && let Some(entry) = if scan.reverse { range.next_back() } else { range.next() }
        {
            let (position, stored) = self.checked(entry)?;
            let (position, stored) = (position.value(), stored.value());
            let key = if scan.index.is_some() { stored } else { position };
            if is_replaced(key) {
                continue;
            }
            let value = if scan.index.is_some() { self.get(table, key)? } else { Some(self.value(table, stored)?) };
            let value = value.ok_or_else(|| StoreError::of(format!("an index of {table} is damaged")))?;
            found.push(Found { position: Key(position.to_vec()), key: Key(key.to_vec()), value });
        }
        Ok(found)
    }
}

impl Snapshot for View {
    fn get(&self, table: Table, key: &Key) -> Result<Option<Bytes>> {
        match self.recent.of(table).and_then(|rows| rows.get(&key.0[..])) {
            Some(stored) => (!stored.is_empty()).then(|| self.base.value(table, stored)).transpose(),
            None => self.base.get(table, &key.0),
        }
    }

    fn scan(&self, table: Table, scan: &Scan, is_replaced: IsReplaced) -> Result<Vec<Found>> {
        let Some(recent) = self.recent.of(table) else { return self.base.scan(table, scan, is_replaced) };
        let found = self.base.scan(table, scan, &|key| recent.contains_key(key) || is_replaced(key))?;
        // These rows come from this process's own commits, so none is damaged.
        let newer = recent.iter().filter(|(key, stored)| !stored.is_empty() && !is_replaced(key)).filter_map(
            |(key, stored)| {
                let position = scan.index.map_or(Some(&key[..]), |index| rows::position(stored, index).ok())?;
                (!position.is_empty()).then_some((position, &key[..], stored))
            },
        );
        scan.merge(found, newer, |stored| self.base.value(table, stored))
    }
}
