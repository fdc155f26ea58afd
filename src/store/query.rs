//! Reading records in the order of their key or of an index.

use std::marker::PhantomData;

use data_encoding::BASE64URL_NOPAD;

use super::{
    Key, KeyPart, Record, Records, Result,
    backend::{Found, Scan},
    key,
    tables::decode,
};
use crate::model::{Code, Page, Paging, Refusal};

/// Records that a filtered page looks at before it gives up and returns a cursor.
const MOST_EXAMINED: usize = 200_000;
/// Batches start small, since most readers stop early, and grow to this.
const BATCH: usize = 256;

pub struct Index<R>(usize, PhantomData<R>);

impl<R> Index<R> {
    pub(super) const fn at(place: usize) -> Self {
        Self(place, PhantomData)
    }

    pub fn all(self) -> Query<R> {
        self.under(Key::default())
    }

    /// The records whose index key starts with `prefix`.
    pub fn under(self, prefix: Key) -> Query<R> {
        let mut query = Query::under(prefix);
        query.scan.index = Some(self.0);
        query
    }
}

pub struct Query<R> {
    prefix: Key,
    pub(super) scan: Scan,
    record: PhantomData<R>,
}

impl<R> Query<R> {
    pub fn all() -> Self {
        Self::under(Key::default())
    }

    /// The records whose key starts with `prefix`.
    pub fn under(prefix: Key) -> Self {
        let scan = Scan { index: None, from: prefix.clone(), to: prefix.past_prefix(), reverse: false, limit: 4 };
        Self { prefix, scan, record: PhantomData }
    }

    /// Only where the part after the prefix is `first` or later.
    pub fn from(mut self, first: impl KeyPart) -> Self {
        self.scan.from = key![self.prefix, first];
        self
    }

    /// Only where the part after the prefix is `last` or earlier.
    pub fn up_to(mut self, last: impl KeyPart) -> Self {
        self.scan.to = key![self.prefix, last].past_prefix();
        self
    }

    pub fn reversed(mut self) -> Self {
        self.scan.reverse = true;
        self
    }
}

impl Records<'_> {
    pub fn list<R: Record>(&self, query: Query<R>, limit: usize) -> Result<Vec<R>> {
        self.scan(R::TABLE, &Scan { limit, ..query.scan })?.iter().map(|found| decode(&found.value)).collect()
    }

    pub fn first<R: Record>(&self, query: Query<R>) -> Result<Option<R>> {
        Ok(self.list(query, 1)?.pop())
    }

    /// Every match, read a batch at a time.
    pub fn each<R: Record>(&self, query: Query<R>) -> impl Iterator<Item = Result<R>> {
        self.rows(R::TABLE, query.scan).map(|found| decode(&found?.value))
    }

    pub(super) fn rows(&self, table: super::tables::Table, mut scan: Scan) -> impl Iterator<Item = Result<Found>> {
        let (mut batch, mut is_last) = (Vec::new().into_iter(), false);
        std::iter::from_fn(move || {
            if batch.len() == 0 && !is_last {
                is_last = true;
                let found = match self.scan(table, &scan) {
                    Ok(found) => found,
                    Err(error) => return Some(Err(error)),
                };
                is_last = found.len() < scan.limit;
                scan.resume_after(found.last()?.position.clone());
                scan.limit = (scan.limit * 4).min(BATCH);
                batch = found.into_iter();
            }
            batch.next().map(Ok)
        })
    }

    pub fn page<R: Record>(
        &self,
        mut query: Query<R>,
        paging: &Paging,
        mut wanted: impl FnMut(&R) -> bool,
    ) -> Result<Page<R>, Refusal> {
        if let Some(cursor) = paging.cursor.as_ref().filter(|cursor| !cursor.is_empty()) {
            let position = BASE64URL_NOPAD.decode(cursor.as_bytes());
            let invalid = |_| Code::InvalidRequest.because("The cursor must be the `next` of an earlier page.");
            query.scan.resume_after(Key(position.map_err(invalid)?));
        }
        let (mut items, mut last) = (Vec::new(), Key::default());
        let more = |items, after: &Key| Ok(Page { items, next: Some(BASE64URL_NOPAD.encode(&after.0)) });
        for (examined, found) in (1..).zip(self.rows(R::TABLE, query.scan)) {
            let Found { position, value, .. } = found?;
            if let Some(record) = Some(decode(&value)?).filter(&mut wanted) {
                // A cursor holds an id, so where it can it names a record that the caller was shown.
                if items.len() == paging.size() {
                    return more(items, &last);
                }
                items.push(record);
                last = position;
            } else if examined >= MOST_EXAMINED {
                return more(items, &position);
            }
        }
        Ok(Page { items, next: None })
    }
}
