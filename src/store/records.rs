//! Typed records over a snapshot, with the changes that are not committed yet laid on top.

use bytes::Bytes;

use super::{
    Key, KeyPart, Record, Result, Signal, StoreError, Tally,
    backend::{Changes, Found, Row, Scan, Snapshot},
    key,
    tables::{Table, decode, positions},
};

pub struct Records<'a> {
    base: &'a dyn Snapshot,
    changes: Changes,
    /// How to take back the current piece of work without touching the others in its commit.
    undo: Vec<Undo>,
}

enum Undo {
    Forget(Table, Key),
    Restore(Table, Key, Option<Row>),
}

impl<'a> Records<'a> {
    pub(super) fn over(base: &'a dyn Snapshot) -> Self {
        Self { base, changes: Changes::default(), undo: Vec::new() }
    }

    pub fn get<R: Record>(&self, key: impl KeyPart) -> Result<Option<R>> {
        self.value(R::TABLE, &key![key])?.map(|value| decode(&value)).transpose()
    }

    /// For a record that another one points to.
    pub fn must_get<R: Record>(&self, key: impl KeyPart) -> Result<R> {
        self.get(key)?.ok_or_else(|| StoreError::of(format!("a record is missing from {}", R::TABLE)))
    }

    /// For a record whose key is new, which saves a look-up.
    pub fn insert<R: Record>(&mut self, record: &R) -> Result<()> {
        let key = record.key();
        let mut value = Vec::with_capacity(1024);
        serde_json::to_writer(&mut value, record).map_err(StoreError::of)?;
        let row = Row { value: value.into(), positions: positions(record, &key) };
        self.change(R::TABLE, key, Some(row));
        record.tallies().iter().try_for_each(|(tally, amount)| self.add(tally, amount.cast_signed()))
    }

    pub fn put<R: Record>(&mut self, record: &R) -> Result<()> {
        self.uncount::<R>(&record.key())?;
        self.insert(record)
    }

    pub fn delete<R: Record>(&mut self, record: &R) -> Result<()> {
        self.uncount::<R>(&record.key())?;
        self.change(R::TABLE, record.key(), None);
        Ok(())
    }

    fn uncount<R: Record>(&mut self, key: &Key) -> Result<()> {
        let stored = if R::RECOUNT { self.get::<R>(key)? } else { None };
        stored.iter().flat_map(R::tallies).try_for_each(|(tally, amount)| self.add(&tally, -amount.cast_signed()))
    }

    pub fn count(&self, tally: &Tally) -> Result<u64> {
        self.value(Table::Counters, &tally.key())?.map_or(Ok(0), |value| decode(&value))
    }

    pub fn add(&mut self, tally: &Tally, amount: i64) -> Result<()> {
        if amount == 0 { Ok(()) } else { self.set(tally, self.count(tally)?.saturating_add_signed(amount)) }
    }

    pub fn set(&mut self, tally: &Tally, count: u64) -> Result<()> {
        let row = (count > 0).then(|| Row { value: count.to_string().into(), positions: Vec::new() });
        self.change(Table::Counters, tally.key(), row);
        Ok(())
    }

    /// Wakes listeners once this is committed.
    pub fn raise(&mut self, signal: &Signal) {
        self.changes.signals.insert(signal.name());
    }

    pub(super) fn value(&self, table: Table, key: &Key) -> Result<Option<Bytes>> {
        match self.changes.rows.get(&table).and_then(|rows| rows.get(key)) {
            Some(row) => Ok(row.as_ref().map(|row| row.value.clone())),
            None => self.base.get(table, key),
        }
    }

    pub(super) fn scan(&self, table: Table, scan: &Scan) -> Result<Vec<Found>> {
        if scan.from >= scan.to {
            return Ok(Vec::new());
        }
        let Some(changed) = self.changes.rows.get(&table) else { return self.base.scan(table, scan, &|_| false) };
        let found = self.base.scan(table, scan, &|key| changed.contains_key(key))?;
        let newer = changed.iter().filter_map(|(key, row)| {
            let row = row.as_ref()?;
            let position = scan.index.map_or(Some(key), |index| row.positions.get(index)?.as_ref())?;
            Some((&position.0[..], &key.0[..], &row.value))
        });
        scan.merge(found, newer, |value| Ok(value.clone()))
    }

    pub(super) fn change(&mut self, table: Table, key: Key, row: Option<Row>) {
        self.undo.push(match self.changes.rows.entry(table).or_default().insert(key.clone(), row) {
            Some(earlier) => Undo::Restore(table, key, earlier),
            None => Undo::Forget(table, key),
        });
    }

    /// Ends one piece of work.
    pub(super) fn settle(&mut self, keep: bool) {
        if keep {
            self.undo.clear();
        }
        while let Some(undo) = self.undo.pop() {
            match undo {
                Undo::Forget(table, key) => self.changes.rows.entry(table).or_default().remove(&key),
                Undo::Restore(table, key, row) => self.changes.rows.entry(table).or_default().insert(key, row),
            };
        }
    }

    pub(super) fn into_changes(mut self) -> Changes {
        self.changes.rows.retain(|_, rows| !rows.is_empty());
        self.changes
    }
}
