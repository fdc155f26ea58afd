//! Rows as bytes, and their way into redb's tables. A commit and a replay apply the very same bytes.
//!
//! A record is a run of changes: a table's name, a key and a stored value, each behind its length. A stored value is
//! the row's index positions, so that replacing it says which to remove, and then the row; an empty one deletes.
//! A body's stored value is its extent. A change with no table's name holds an extent and the bytes that belong there.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use redb::{ReadableTable, StorageBackend, TableDefinition, WriteTransaction};

use super::{
    Changes, Result, StoreError,
    segments::{Extent, Freed, Segments},
};
use crate::store::tables::Table;

pub type Raw = &'static [u8];

/// A commit's bodies are written twice, which costs less than syncing a second file, if they take up no more than
/// the first of these and the second for each of them.
const BODY_BYTES_IN_JOURNAL: (usize, usize) = if cfg!(test) { (1 << 10, 0) } else { (88 << 10, 8 << 10) };

/// How many rows point into each segment.
const SEGMENTS: TableDefinition<u64, u64> = TableDefinition::new("segments");

/// Of a table, or of one of its indexes.
pub fn name_of(table: Table, index: Option<usize>) -> String {
    match index.and_then(|index| table.indexes().get(index)) {
        Some(index) => [table.as_str(), ".", index].concat(),
        None => table.as_str().into(),
    }
}

fn put_field(record: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    let start = record.len();
    record.extend([0; 4]);
    fill(record)?;
    let length = u32::try_from(record.len() - start - 4).map_err(StoreError::of)?;
    record[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

fn put_bytes(record: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    put_field(record, |record| {
        record.extend_from_slice(bytes);
        Ok(())
    })
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let split = bytes
        .split_first_chunk()
        .and_then(|(length, rest)| rest.split_at_checked(u32::from_be_bytes(*length) as usize));
    let field;
    (field, *bytes) = split.ok_or_else(|| StoreError::of("a stored row is damaged"))?;
    Ok(field)
}

/// Writes the bodies to `segments`, and returns the record and whether it holds their bytes as well.
pub fn encode<F: StorageBackend>(changes: &Changes, segments: &mut Segments<F>) -> Result<(Bytes, bool)> {
    let bodies = changes.rows.get(&Table::Bodies).into_iter().flat_map(BTreeMap::values);
    let pieces: Vec<_> = bodies.flatten().map(|row| &row.value).collect();
    let extents = segments.append(&pieces)?;
    let (mut record, mut places) = (Vec::with_capacity(64 << 10), extents.iter());
    for (&table, rows) in &changes.rows {
        for (key, row) in rows {
            put_bytes(&mut record, table.as_str().as_bytes())?;
            put_bytes(&mut record, &key.0)?;
            put_field(&mut record, |record| {
                let Some(row) = row else { return Ok(()) };
                for position in &row.positions {
                    put_bytes(record, position.as_ref().map_or(&[], |position| &position.0))?;
                }
                match (table == Table::Bodies).then(|| places.next()).flatten() {
                    Some(extent) => record.extend(extent.to_bytes()),
                    None => record.extend_from_slice(&row.value),
                }
                Ok(())
            })?;
        }
    }
    let (for_all, for_each) = BODY_BYTES_IN_JOURNAL;
    let is_whole = pieces.iter().map(|piece| piece.len()).sum::<usize>() <= for_all + for_each * pieces.len();
    for (extent, piece) in extents.iter().zip(pieces).filter(|_| is_whole) {
        [&[][..], &extent.to_bytes(), piece].into_iter().try_for_each(|field| put_bytes(&mut record, field))?;
    }
    Ok((record.into(), is_whole))
}

pub fn without_positions(table: Table, mut stored: &[u8]) -> Result<&[u8]> {
    table.indexes().iter().try_for_each(|_| take_field(&mut stored).map(drop))?;
    Ok(stored)
}

/// Empty if the row is deleted, or is not in that index.
pub fn position(mut stored: &[u8], index: usize) -> Result<&[u8]> {
    if stored.is_empty() { Ok(stored) } else { (0..=index).try_fold(&[][..], |_, _| take_field(&mut stored)) }
}

/// Keys with their stored values.
#[derive(Clone, Default)]
pub struct Rows(BTreeMap<Table, Arc<BTreeMap<Bytes, Bytes>>>);

impl Rows {
    pub fn read(record: &Bytes, mut on_body: impl FnMut(Extent, &[u8]) -> Result<()>) -> Result<Self> {
        let (mut rest, mut tables) = (&record[..], BTreeMap::<Table, BTreeMap<_, _>>::new());
        while !rest.is_empty() {
            let [name, key, stored] = [take_field(&mut rest)?, take_field(&mut rest)?, take_field(&mut rest)?];
            if name.is_empty() {
                on_body(Extent::from_bytes(key)?, stored)?;
            } else {
                let table = String::from_utf8_lossy(name).parse().map_err(StoreError::of)?;
                tables.entry(table).or_default().insert(record.slice_ref(key), record.slice_ref(stored));
            }
        }
        Ok(Self(tables.into_iter().map(|(table, rows)| (table, Arc::new(rows))).collect()))
    }

    pub fn of(&self, table: Table) -> Option<&BTreeMap<Bytes, Bytes>> {
        self.0.get(&table).map(|rows| &**rows)
    }

    pub fn count(&self) -> usize {
        self.0.values().map(|rows| rows.len()).sum()
    }

    pub fn deletes_a_body(&self) -> bool {
        self.of(Table::Bodies).is_some_and(|rows| rows.values().any(Bytes::is_empty))
    }

    /// Copies only the tables that change, and only if a reader still has them.
    pub fn lay_on(&mut self, newer: &Self) {
        for (table, rows) in &newer.0 {
            let rows = rows.iter().map(|(key, stored)| (key.clone(), stored.clone()));
            Arc::make_mut(self.0.entry(*table).or_default()).extend(rows);
        }
    }

    /// Applying them twice gives what applying them once does.
    pub fn apply(&self, transaction: &WriteTransaction) -> Result<Vec<Freed>> {
        let mut freed = Vec::new();
        for (&table, changes) in &self.0 {
            let open = |index| transaction.open_table(TableDefinition::<Raw, Raw>::new(&name_of(table, index)));
            let (mut rows, mut counts) = (open(None)?, None);
            // Opened when first changed, which most indexes are not in most commits.
            let mut indexes: Vec<_> = table.indexes().iter().map(|_| None).collect();
            for (key, new) in changes.iter().map(|(key, stored)| (&key[..], &stored[..])) {
                let replaced = if new.is_empty() { rows.remove(key)? } else { rows.insert(key, new)? };
                let old = replaced.as_ref().map_or(&[][..], redb::AccessGuard::value);
                if table == Table::Bodies && old != new {
                    let counts = opened(&mut counts, || transaction.open_table(SEGMENTS))?;
                    freed.extend(move_extent(counts, old, new)?);
                }
                for (place, index) in indexes.iter_mut().enumerate() {
                    let (from, to) = (position(old, place)?, position(new, place)?);
                    if from != to {
                        let index = opened(index, || open(Some(place)))?;
                        (!from.is_empty()).then(|| index.remove(from)).transpose()?;
                        (!to.is_empty()).then(|| index.insert(to, key)).transpose()?;
                    }
                }
            }
        }
        Ok(freed)
    }
}

fn opened<T>(slot: &mut Option<T>, open: impl FnOnce() -> Result<T, redb::TableError>) -> Result<&mut T> {
    Ok(match slot {
        Some(table) => table,
        none => none.insert(open()?),
    })
}

fn move_extent(counts: &mut redb::Table<u64, u64>, old: &[u8], new: &[u8]) -> Result<Option<Freed>> {
    let mut count = |stored: &[u8], change| {
        let extent = Extent::from_bytes(stored)?;
        let count = counts.get(extent.segment)?.map_or(0, |count| count.value()).saturating_add_signed(change);
        if count == 0 { counts.remove(extent.segment) } else { counts.insert(extent.segment, count) }?;
        Ok::<_, StoreError>(Freed { extent, was_last_in_segment: count == 0 })
    };
    (!new.is_empty()).then(|| count(new, 1)).transpose()?;
    (!old.is_empty()).then(|| count(old, -1)).transpose()
}

pub fn segments_in_use(transaction: &WriteTransaction) -> Result<BTreeSet<u64>> {
    transaction.open_table(SEGMENTS)?.iter()?.map(|entry| Ok(entry?.0.value())).collect()
}
