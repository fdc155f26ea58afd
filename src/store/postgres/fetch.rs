//! Any number of look-ups in one round trip: a statement for each index that they use.

use std::{collections::BTreeMap, error::Error};

use bytes::Bytes;
use tokio_postgres::{
    Row,
    types::{FromSql, Type},
};

use super::{
    server::Failure,
    sql::{Request, Sql},
};
use crate::store::{
    Key, Result,
    backend::{Found, IsReplaced, Lookup, Scan},
};

/// A json or bytea value: the binary form of both is just their bytes.
struct Value(Bytes);

impl FromSql<'_> for Value {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(Bytes::copy_from_slice(raw)))
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::JSON | Type::BYTEA)
    }
}

/// What each of `lookups` finds. `ask` sends the requests, and may put others in front of them.
pub fn fetch<'a>(
    lookups: &'a [Lookup],
    ask: impl FnOnce(Vec<Request<'a>>) -> Result<Vec<Vec<Row>>, Failure>,
) -> Result<Vec<Vec<Found>>, Failure> {
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for (place, Lookup { table, scan }) in lookups.iter().enumerate() {
        groups.entry((*table, scan.index, scan.reverse, scan.limit)).or_default().push(place);
    }
    let requests = groups.iter().map(|(&(table, index, reverse, limit), places)| {
        let scans = || places.iter().map(|place| &lookups[*place].scan);
        Request::of(Sql::Scan { table, index, reverse })
            .with_all(scans().map(|scan| &scan.from.0))
            .with_all(scans().map(|scan| &scan.to.0))
            .with(i64::try_from(limit).ok())
    });
    let answers = ask(requests.collect())?;

    let mut results = vec![Vec::new(); lookups.len()];
    for (places, rows) in groups.values().rev().zip(answers.iter().rev()) {
        for row in rows {
            let number = usize::try_from(row.try_get::<_, i64>(0)? - 1).ok();
            let place = number.and_then(|number| places.get(number)).ok_or(Failure::Lost)?;
            let (position, key, Value(value)) = (Key(row.try_get(1)?), Key(row.try_get(2)?), row.try_get(3)?);
            results[*place].push(Found { position, key, value });
        }
    }
    // SQL promises no order for the rows of a join, and sorting there would copy every value.
    for (found, Lookup { scan, .. }) in results.iter_mut().zip(lookups) {
        found.sort_by(|a, b| if scan.reverse { b.position.cmp(&a.position) } else { a.position.cmp(&b.position) });
    }
    Ok(results)
}

/// The server does not know which rows are replaced, so this asks for more until enough others are among them.
pub fn scan_without(
    is_replaced: IsReplaced,
    scan: &Scan,
    find: impl Fn(Scan) -> Result<Vec<Found>>,
) -> Result<Vec<Found>> {
    let mut limit = scan.limit;
    loop {
        let mut found = find(Scan { limit, ..scan.clone() })?;
        let is_all = found.len() < limit;
        found.retain(|found| !is_replaced(&found.key.0));
        if is_all || found.len() >= scan.limit {
            found.truncate(scan.limit);
            return Ok(found);
        }
        limit = limit.saturating_mul(4);
    }
}
