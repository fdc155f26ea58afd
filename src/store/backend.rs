//! What a database must offer: ordered tables with indexes, snapshots, and one atomic, durable commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;

use super::{Key, Query, Record, Result, tables::Table};

pub trait Backend: Send + Sync {
    fn snapshot(&self) -> Result<Arc<dyn Snapshot>>;

    /// Until the transaction ends nobody else may commit, in this process or another.
    fn begin(&self) -> Result<Box<dyn Transaction + '_>>;

    /// Names what a coming transaction will read, for a backend that can fetch it all in one round trip.
    fn expect(&self, _lookups: &dyn Fn() -> Vec<Lookup>) {}

    fn keep_reserve(&self, _keep: bool) {}

    fn is_full(&self) -> bool {
        false
    }
}

pub trait Snapshot {
    fn get(&self, table: Table, key: &Key) -> Result<Option<Bytes>>;

    fn scan(&self, table: Table, scan: &Scan, is_replaced: IsReplaced) -> Result<Vec<Found>>;
}

/// Whether a newer state has its own version of the row with this key. A scan passes over such rows.
pub type IsReplaced<'a> = &'a dyn Fn(&[u8]) -> bool;

pub trait Transaction {
    fn snapshot(&self) -> &dyn Snapshot;

    fn commit(self: Box<Self>, changes: &Changes) -> Result<()>;
}

#[derive(Debug, Default)]
pub struct Changes {
    /// `None` deletes.
    pub rows: BTreeMap<Table, BTreeMap<Key, Option<Row>>>,
    pub signals: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub struct Row {
    pub value: Bytes,
    /// Its position in each of the table's indexes, if it is in that index. A position ends in the row's key.
    pub positions: Vec<Option<Key>>,
}

/// The rows whose position is in `from..to`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Scan {
    /// `None` scans by key.
    pub index: Option<usize>,
    pub from: Key,
    pub to: Key,
    pub reverse: bool,
    pub limit: usize,
}

impl Scan {
    /// Lays `newer` rows, each a position, a key and what `load` makes a value of, over what an older state `found`.
    pub(super) fn merge<'a, V>(
        &self,
        mut found: Vec<Found>,
        newer: impl Iterator<Item = (&'a [u8], &'a [u8], V)>,
        load: impl Fn(V) -> Result<Bytes>,
    ) -> Result<Vec<Found>> {
        let order = |a: &[u8], b: &[u8]| if self.reverse { b.cmp(a) } else { a.cmp(b) };
        let mut newer: Vec<_> = newer.filter(|(at, ..)| (&self.from.0[..]..&self.to.0[..]).contains(at)).collect();
        newer.sort_by(|a, b| order(a.0, b.0));
        for (position, key, value) in newer.into_iter().take(self.limit) {
            found.push(Found { position: Key(position.to_vec()), key: Key(key.to_vec()), value: load(value)? });
        }
        found.sort_by(|a, b| order(&a.position.0, &b.position.0));
        found.truncate(self.limit);
        Ok(found)
    }

    /// Can only narrow the range, since a cursor comes from outside.
    pub(super) fn resume_after(&mut self, mut position: Key) {
        if self.reverse {
            self.to = position.min(self.to.clone());
        } else {
            position.0.push(0);
            self.from = position.max(self.from.clone());
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub(super) table: Table,
    pub(super) scan: Scan,
}

impl Lookup {
    pub fn of<R: Record>(key: &Key) -> Self {
        Self::of_key(R::TABLE, key)
    }

    pub(super) fn of_key(table: Table, key: &Key) -> Self {
        let next = Key([&key.0[..], &[0]].concat());
        Self { table, scan: Scan { index: None, from: key.clone(), to: next, reverse: false, limit: 1 } }
    }
}

impl<R: Record> From<Query<R>> for Lookup {
    fn from(query: Query<R>) -> Self {
        Self { table: R::TABLE, scan: query.scan }
    }
}

#[derive(Debug, Clone)]
pub struct Found {
    pub position: Key,
    pub key: Key,
    pub value: Bytes,
}
