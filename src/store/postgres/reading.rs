//! A snapshot: a repeatable-read transaction, begun in the round trip of its first look-up.

use std::{cell::RefCell, sync::Arc};

use bytes::Bytes;

use super::{
    fetch::{fetch, scan_without},
    pool::{Loan, Pool},
    server::Failure,
    sql::Request,
};
use crate::store::{
    Key, Result,
    backend::{Found, IsReplaced, Lookup, Scan, Snapshot},
    tables::Table,
};

pub struct Reading {
    pool: Arc<Pool>,
    loan: RefCell<Option<Loan>>,
}

impl From<Arc<Pool>> for Reading {
    fn from(pool: Arc<Pool>) -> Self {
        Self { pool, loan: RefCell::default() }
    }
}

impl Reading {
    fn find(&self, lookup: Lookup) -> Result<Vec<Found>> {
        let mut loan = self.loan.borrow_mut();
        let found = fetch(&[lookup], |mut requests| {
            if let Some(loan) = &mut *loan {
                return loan.ask(&requests);
            }
            requests.insert(0, Request::fixed("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
            let (begun, answers) = self.pool.begin(&requests)?;
            *loan = Some(begun);
            Ok(answers)
        });
        Ok(found.map_err(Failure::into_error)?.pop().unwrap_or_default())
    }
}

impl Snapshot for Reading {
    fn get(&self, table: Table, key: &Key) -> Result<Option<Bytes>> {
        Ok(self.find(Lookup::of_key(table, key))?.pop().map(|found| found.value))
    }

    fn scan(&self, table: Table, scan: &Scan, is_replaced: IsReplaced) -> Result<Vec<Found>> {
        scan_without(is_replaced, scan, |scan| self.find(Lookup { table, scan }))
    }
}
