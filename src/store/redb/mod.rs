//! The default backend: redb, with a journal in front and the messages' bytes beside it.
//!
//! A durable redb commit rewrites a path in every table that it touches. So a commit here only appends its rows to
//! the journal and syncs that. Readers see the latest rows laid over redb, which takes them in, in memory, in
//! batches. When the journal is full, one durable redb commit (a checkpoint) makes it needless. Opening replays it.

mod folder;
mod journal;
mod recent;
mod rows;
mod segments;
mod view;

use std::{path::Path, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use redb::{Database, DatabaseError, Durability, StorageBackend, TableDefinition, backends::FileBackend};

use self::{
    folder::Folder,
    journal::{Journal, Salt},
    recent::Recent,
    rows::Rows,
    segments::{Freed, Rewritten, Segments},
    view::View,
};
use super::{
    Records, Result, StoreError, Tally,
    backend::{Backend, Changes, Snapshot, Transaction},
    check_format,
};

const FILE: &str = "replygate.redb";
/// The kernel caches the file as well, so more buys little.
const CACHE_BYTES: usize = 14 << 20;
/// What the journal that follows this checkpoint starts from.
const SALT: TableDefinition<(), Salt> = TableDefinition::new("journal_salt");

impl<E: Into<redb::Error>> From<E> for StoreError {
    fn from(error: E) -> Self {
        Self::of(error.into())
    }
}

/// `F` is how files are written, which tests replace to stage a power cut.
pub struct Redb<F: StorageBackend = FileBackend> {
    folder: Arc<Folder<F>>,
    /// Shared by all readers until the next commit.
    latest: Mutex<Option<Arc<View>>>,
    open: Mutex<Option<Open<F>>>,
}

struct Open<F> {
    database: Arc<Database>,
    journal: Journal<F>,
    segments: Segments<F>,
    recent: Recent,
}

impl Redb {
    pub fn in_folder(path: &Path) -> Result<Self> {
        let named = |error: StoreError| StoreError {
            text: format!("cannot open the store in {}: {error}", path.display()),
            ..error
        };
        Self::with(Folder::new(path, FileBackend::new).map_err(named)?).map_err(named)
    }
}

impl<F: StorageBackend> Redb<F> {
    fn with(folder: Folder<F>) -> Result<Self> {
        // Opening for writing changes the file, and a newer program's store must stay untouched.
        if let Ok(database) = redb::Builder::new().open_read_only(folder.path(FILE)) {
            check_format(Records::over(&View::of(&database, folder.bodies())?).count(&Tally::Format)?)?;
        }
        let backend = Self { folder: Arc::new(folder), latest: Mutex::default(), open: Mutex::default() };
        backend.view()?;
        Ok(backend)
    }

    /// After an I/O error redb must be opened again.
    fn view(&self) -> Result<Arc<View>> {
        let sound = || self.latest.lock().clone().filter(|view| !view.has_failed());
        if let Some(view) = sound() {
            return Ok(view);
        }
        let mut open = self.open.lock();
        if let Some(view) = sound() {
            return Ok(view);
        }
        (*self.latest.lock(), *open) = (None, None);
        let (opened, view) = Open::recover(&self.folder)?;
        *open = Some(opened);
        Ok(self.latest.lock().insert(Arc::new(view)).clone())
    }

    fn commit(&self, changes: &Changes) -> Result<()> {
        let mut open = self.open.lock();
        let open = open.as_mut().ok_or_else(|| StoreError::of("the store is being opened again"))?;
        let earlier = self.latest.lock().clone().ok_or_else(|| StoreError::of("the store is being opened again"))?;
        // A full disk shows here, before anything has changed.
        let (record, is_whole) = rows::encode(changes, &mut open.segments)?;
        let committed = open.commit(&record, is_whole).and_then(|freed| match freed {
            Some(freed) => Ok((View::of(&*open.database, self.folder.bodies())?.with(open.recent.rows()), freed)),
            None => Ok((earlier.with(open.recent.rows()), Vec::new())),
        });
        let (view, freed) = committed.inspect_err(|_| *self.latest.lock() = None)?;
        *self.latest.lock() = Some(Arc::new(view));
        open.segments.free_after(earlier, freed);
        Ok(())
    }
}

impl<F: StorageBackend> Open<F> {
    fn recover(folder: &Arc<Folder<F>>) -> Result<(Self, View)> {
        let opened = redb::Builder::new().set_cache_size(CACHE_BYTES).create_with_backend(folder.open(FILE)?);
        let database = opened.map_err(|error| match error {
            DatabaseError::DatabaseAlreadyOpen => {
                StoreError { text: "it is locked by another replygate process".into(), is_locked: true }
            }
            other => other.into(),
        })?;
        let view = || View::of(&database, folder.bodies());
        check_format(Records::over(&view()?).count(&Tally::Format)?)?;

        let (journal, mut freed) = (Journal::new(folder.open("replygate.journal")?), Vec::new());
        let mut transaction = database.begin_write()?;
        transaction.set_durability(Durability::None)?;
        let salt = redb::ReadableTable::get(&transaction.open_table(SALT)?, ())?.map(|salt| salt.value());
        if let Some(salt) = salt {
            let (mut rewritten, mut merged) = (Rewritten::new(folder), Rows::default());
            journal.replay(salt, |record| {
                let rows = Rows::read(record, |extent, bytes| rewritten.write(extent, bytes))?;
                // A body that came and went within `merged` would never be freed.
                if rows.deletes_a_body() {
                    freed.extend(std::mem::take(&mut merged).apply(&transaction)?);
                }
                merged.lay_on(&rows);
                Ok(())
            })?;
            freed.extend(merged.apply(&transaction)?);
            rewritten.sync()?;
        }
        let segments = rows::segments_in_use(&transaction)?;
        transaction.commit()?;
        let (segments, view) = (Segments::tidy(folder.clone(), &segments, &freed)?, view()?);
        let database = Arc::new(database);
        Ok((Self { recent: Recent::start(database.clone())?, database, journal, segments }, view))
    }

    /// `is_whole` says that the record holds its bodies' bytes too. Returns what was freed, if redb has changed.
    fn commit(&mut self, record: &Bytes, is_whole: bool) -> Result<Option<Vec<Freed>>> {
        let rows = Rows::read(record, |_, _| Ok(()))?;
        // No durable row may point at bytes that are not.
        if !is_whole || self.segments.is_full() {
            self.segments.sync()?;
        }
        let is_in_journal = self.journal.append(record);
        if is_in_journal && self.recent.can_take(&rows) {
            return Ok(self.recent.add(&rows)?.then(Vec::new));
        }
        let recent = self.recent.take()?;
        let mut transaction = self.database.begin_write()?;
        let mut freed = recent.apply(&transaction)?;
        freed.extend(rows.apply(&transaction)?);
        if is_in_journal {
            transaction.set_durability(Durability::None)?;
            transaction.commit()?;
        } else {
            self.segments.sync()?;
            let salt = rand::random();
            transaction.open_table(SALT)?.insert((), salt)?;
            transaction.set_quick_repair(true);
            transaction.commit()?;
            self.journal.start(salt);
        }
        Ok(Some(freed))
    }
}

impl<F: StorageBackend> Backend for Redb<F> {
    fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        Ok(self.view()?)
    }

    fn begin(&self) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(Writing { backend: self, view: self.view()? }))
    }

    fn keep_reserve(&self, keep: bool) {
        self.folder.keep_reserve(keep);
    }

    fn is_full(&self) -> bool {
        self.folder.is_full()
    }
}

impl<F: StorageBackend> Drop for Redb<F> {
    /// A last checkpoint, so that a clean stop leaves nothing in the journal.
    fn drop(&mut self) {
        if let (Some(_), Some(open)) = (self.latest.get_mut().take(), self.open.get_mut()) {
            open.journal.stop();
            if open.commit(&Bytes::new(), true).is_ok() {
                open.journal.clear();
            }
        }
    }
}

struct Writing<'a, F: StorageBackend> {
    backend: &'a Redb<F>,
    view: Arc<View>,
}

impl<F: StorageBackend> Transaction for Writing<'_, F> {
    fn snapshot(&self) -> &dyn Snapshot {
        &*self.view
    }

    fn commit(self: Box<Self>, changes: &Changes) -> Result<()> {
        drop(self.view);
        self.backend.commit(changes)
    }
}

#[cfg(test)]
mod tests;
