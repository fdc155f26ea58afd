//! A write transaction: one round trip to take the lock and read what the batch will need, and one to commit.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    fetch::{fetch, scan_without},
    listen,
    pool::{Loan, Pool},
    schema,
    server::{Failure, Server},
    sql::{Request, Sql},
};
use crate::store::{
    Key, Result,
    backend::{Changes, Found, IsReplaced, Lookup, Row, Scan, Snapshot, Transaction},
    tables::Table,
};

/// Nearly every transaction reads the same few rows of these tables, so it asks for the latest ones unbidden.
const BUSY_TABLES: [Table; 2] = [Table::Counters, Table::AuditHead];
const MOST_BUSY_ROWS: usize = 16;
/// Answers that a transaction remembers, so that one which reads a whole table does not hold it all.
const MOST_KNOWN: usize = 4096;
/// Each statement has `store.timeout` to itself, so a large commit takes many.
const BYTES_PER_STATEMENT: usize = 1 << 20;

/// The server ends a frozen gateway's transaction only between statements. This ends one that froze inside one.
const EVICT: &str = "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = $1
    AND datname = current_database() AND wait_event_type = 'Client'
    AND state_change < now() - make_interval(secs => $2)";

pub struct Writes {
    server: Arc<Server>,
    pool: Arc<Pool>,
    lock: i64,
    expected: Mutex<Vec<Lookup>>,
    busy: Mutex<VecDeque<Lookup>>,
}

impl Writes {
    pub fn new(server: Arc<Server>) -> Self {
        // Less than others wait for the lock, so that a frozen gateway delays their writes and fails none.
        let pool = Pool::new(server.clone(), 1, server.timeout / 2);
        Self { lock: server.lock(), server, pool, expected: Mutex::default(), busy: Mutex::default() }
    }

    pub fn expect(&self, lookups: Vec<Lookup>) {
        self.expected.lock().extend(lookups);
    }

    fn take_expected(&self) -> Vec<Lookup> {
        std::mem::take(&mut self.expected.lock())
    }

    pub fn begin(&self) -> Result<Writing<'_>> {
        let mut lookups = self.take_expected();
        lookups.extend(self.busy.lock().iter().cloned());
        let mut begun = None;
        let found = fetch(&lookups, |scans| {
            // Read committed, so that each statement after the lock sees what its last holder wrote.
            let mut opening = vec![
                Request::fixed("BEGIN ISOLATION LEVEL READ COMMITTED"),
                Request::fixed(schema::LOCK).with(self.lock),
                Request::fixed(schema::VERSION),
            ];
            opening.extend(scans);
            let (loan, mut answers) = self.pool.begin(&opening)?;
            begun = Some((loan, std::mem::take(&mut answers[2])));
            Ok(answers)
        });
        if found.as_ref().is_err_and(Failure::is_lock_timeout) {
            let evict = Request::fixed(EVICT).with(self.lock).with(self.server.timeout.as_secs_f64() / 2.0);
            _ = self.pool.begin(&[Request::fixed("BEGIN"), evict]);
        }
        let found = found.map_err(Failure::into_error)?;
        let (loan, version) = begun.ok_or_else(|| Failure::Lost.into_error())?;
        // Another gateway may have been upgraded since this one started.
        schema::known_version(&version)?;
        let mut known = Known::default();
        known.learn(lookups, found);
        Ok(Writing { writes: self, loan: loan.into(), known: known.into() })
    }
}

/// What this transaction has read. It stays true while the lock is held.
#[derive(Default)]
struct Known {
    rows: HashMap<(Table, Key), Bytes>,
    /// By the look-up without its limit: that limit, and what was found.
    ranges: HashMap<Lookup, (usize, Vec<Found>)>,
}

impl Known {
    fn learn(&mut self, lookups: Vec<Lookup>, found: Vec<Vec<Found>>) {
        if self.rows.len() + self.ranges.len() > MOST_KNOWN {
            *self = Self::default();
        }
        for (mut lookup, found) in lookups.into_iter().zip(found).filter(|(lookup, _)| lookup.table != Table::Bodies) {
            self.rows.extend(found.iter().map(|found| ((lookup.table, found.key.clone()), found.value.clone())));
            let limit = std::mem::take(&mut lookup.scan.limit);
            self.ranges.insert(lookup, (limit, found));
        }
    }

    fn answer(&self, lookup: &mut Lookup) -> Option<Vec<Found>> {
        let wanted = std::mem::take(&mut lookup.scan.limit);
        let known = self.ranges.get(lookup);
        lookup.scan.limit = wanted;
        let (_, found) = known.filter(|(limit, found)| wanted <= *limit || found.len() < *limit)?;
        Some(found.iter().take(wanted).cloned().collect())
    }
}

pub struct Writing<'a> {
    writes: &'a Writes,
    loan: RefCell<Loan>,
    known: RefCell<Known>,
}

impl Writing<'_> {
    fn find(&self, mut lookup: Lookup) -> Result<Vec<Found>> {
        if let Some(found) = self.known.borrow().answer(&mut lookup) {
            return Ok(found);
        }
        if BUSY_TABLES.contains(&lookup.table) {
            let mut busy = self.writes.busy.lock();
            busy.truncate(MOST_BUSY_ROWS - 1);
            busy.push_front(lookup.clone());
        }
        // Work that joined the batch late has its rows fetched in the same round trip.
        let mut lookups = self.writes.take_expected();
        lookups.push(lookup);
        let found = fetch(&lookups, |scans| self.loan.borrow_mut().ask(&scans)).map_err(Failure::into_error)?;
        let wanted = found.last().cloned().unwrap_or_default();
        self.known.borrow_mut().learn(lookups, found);
        Ok(wanted)
    }
}

impl Snapshot for Writing<'_> {
    fn get(&self, table: Table, key: &Key) -> Result<Option<Bytes>> {
        if let Some(value) = self.known.borrow().rows.get(&(table, key.clone())) {
            return Ok(Some(value.clone()));
        }
        Ok(self.find(Lookup::of_key(table, key))?.pop().map(|found| found.value))
    }

    fn scan(&self, table: Table, scan: &Scan, is_replaced: IsReplaced) -> Result<Vec<Found>> {
        scan_without(is_replaced, scan, |scan| self.find(Lookup { table, scan }))
    }
}

impl Transaction for Writing<'_> {
    fn snapshot(&self) -> &dyn Snapshot {
        self
    }

    fn commit(self: Box<Self>, changes: &Changes) -> Result<()> {
        let mut requests: Vec<_> = changes.rows.iter().flat_map(|(table, rows)| applying(*table, rows)).collect();
        requests.extend(listen::announce(&self.writes.server, &changes.signals));
        // After a statement that failed, the server takes this as a rollback.
        requests.push(Request::fixed("COMMIT"));
        let mut loan = self.loan.into_inner();
        loan.ask(&requests).map_err(Failure::into_error)?;
        loan.give_back();
        Ok(())
    }
}

fn applying(table: Table, rows: &BTreeMap<Key, Option<Row>>) -> Vec<Request<'_>> {
    let gone: Vec<_> = rows.iter().filter(|(_, row)| row.is_none()).map(|(key, _)| &key.0).collect();
    let kept: Vec<_> = rows.iter().filter_map(|(key, row)| Some((&key.0, row.as_ref()?))).collect();
    let mut bytes = 0;
    let parts = kept.split_inclusive(|(_, row)| {
        let before = bytes / BYTES_PER_STATEMENT;
        bytes += row.value.len();
        bytes / BYTES_PER_STATEMENT > before
    });
    let upserts = parts.map(|part| {
        let upsert = Request::of(Sql::Upsert(table)).with_all(part.iter().map(|&(key, _)| key));
        let upsert = upsert.with_all(part.iter().map(|&(_, row)| &*row.value));
        (0..table.indexes().len()).fold(upsert, |upsert, index| {
            upsert.with_all(part.iter().map(|&(_, row)| Some(&row.positions.get(index)?.as_ref()?.0)))
        })
    });
    let deletes = gone.chunks(1024).map(|keys| Request::of(Sql::Delete(table)).with(keys.to_vec()));
    deletes.chain(upserts).collect()
}
