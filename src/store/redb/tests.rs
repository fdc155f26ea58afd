//! Power cuts and failing syncs, on files that keep only what was synced.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst},
};

use bytes::Bytes;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use redb::BackendError;
use tempfile::TempDir;

use super::*;
use crate::{
    model::{Body, Preview, SessionId, Time},
    store::{Query, Store},
};

#[derive(Debug)]
struct Disk {
    /// The sync that fails, counted down.
    until_fault: AtomicI64,
    /// Whether that fault is a power cut, and so the end of everything.
    is_fatal: bool,
    is_off: AtomicBool,
    random: Mutex<StdRng>,
}

#[derive(Debug)]
struct Volatile {
    file: FileBackend,
    unsynced: Mutex<Vec<(u64, Vec<u8>)>>,
    disk: Arc<Disk>,
}

impl Volatile {
    fn powered(&self) -> io::Result<()> {
        if self.disk.is_off.load(SeqCst) { Err(io::Error::other("no power")) } else { Ok(()) }
    }
}

impl StorageBackend for Volatile {
    fn len(&self) -> Result<u64, BackendError> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.file.read(offset, out)?;
        for (at, bytes) in &*self.unsynced.lock() {
            let (from, to) = (offset.max(*at), (offset + out.len() as u64).min(at + bytes.len() as u64));
            if from < to {
                let within = |start| usize::try_from(from - start).unwrap()..usize::try_from(to - start).unwrap();
                out[within(offset)].copy_from_slice(&bytes[within(*at)]);
            }
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.powered()?;
        self.file.set_len(length)
    }

    /// One that fails leaves some of the sectors on disk.
    fn sync_data(&self) -> Result<(), BackendError> {
        self.powered()?;
        let fails = self.disk.until_fault.fetch_sub(1, SeqCst) == 0;
        for (at, bytes) in self.unsynced.lock().drain(..) {
            for (at, sector) in (at..).step_by(512).zip(bytes.chunks(512)) {
                if !fails || self.disk.random.lock().random_bool(0.8) {
                    self.file.write(at, sector)?;
                }
            }
        }
        self.disk.is_off.fetch_or(fails && self.disk.is_fatal, SeqCst);
        if fails { Err(io::Error::other("staged").into()) } else { Ok(()) }
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.powered()?;
        self.unsynced.lock().push((offset, data.to_vec()));
        Ok(())
    }
}

fn store_on(folder: &Path, disk: &Arc<Disk>) -> Store {
    let disk = disk.clone();
    let wrap =
        move |file: File| Volatile { file: FileBackend::new(file), unsynced: Mutex::default(), disk: disk.clone() };
    Store::on(Arc::new(Redb::with(Folder::new(folder, wrap).unwrap()).unwrap()), Arc::default()).unwrap()
}

fn real_store(folder: &Path) -> Store {
    Store::on(Arc::new(Redb::in_folder(folder).unwrap()), Arc::default()).unwrap()
}

fn content(number: u8) -> Bytes {
    vec![number; 1 + usize::from(number) * 97].into()
}

/// Adds a record with a body and an index entry, and deletes the one from three steps before.
async fn step(store: &Store, number: u8) -> Result<()> {
    let write = store.write(move |records| {
        if let Some(old) = records.get::<Preview>(number.wrapping_sub(3).to_string())? {
            records.drop_body(old.draft.unwrap())?;
            records.delete(&old)?;
        }
        let (draft, expires_at) = (Some(records.put_body(&content(number))), Time::from_millis(number.into()));
        let (token_hash, caller) = (number.to_string(), String::new());
        records.insert(&Preview { token_hash, caller, session: SessionId::fresh(), draft, sent_as: None, expires_at })
    });
    write.await
}

fn stored(store: &Store) -> Vec<u8> {
    let found = store.read(|records| {
        let read = |preview: Result<Preview>| {
            let preview = preview?;
            Ok((preview.token_hash.parse().unwrap(), records.body(preview.draft.unwrap())?))
        };
        records.each(Preview::BY_EXPIRY.all()).map(read).collect::<Result<BTreeMap<u8, _>>>()
    });
    found
        .unwrap()
        .into_iter()
        .inspect(|(number, bytes)| assert!(*bytes == content(*number)))
        .map(|(number, _)| number)
        .collect()
}

fn disk(seed: u64, is_fatal: bool) -> Arc<Disk> {
    Arc::new(Disk {
        until_fault: (-1).into(),
        is_fatal,
        is_off: false.into(),
        random: StdRng::seed_from_u64(seed).into(),
    })
}

#[tokio::test]
async fn a_power_cut_at_any_sync_loses_nothing_that_was_acknowledged() {
    for sync in 0..60 {
        let (folder, disk) = (TempDir::new().unwrap(), disk(sync, true));
        let (store, mut done) = (store_on(folder.path(), &disk), 0_u8);
        disk.until_fault.store(sync.cast_signed(), SeqCst);
        while step(&store, done).await.is_ok() {
            done += 1;
        }
        drop(store);
        let after = |done: u8| (done.saturating_sub(3)..done).collect::<Vec<_>>();
        let found = stored(&real_store(folder.path()));
        assert!(found == after(done) || found == after(done + 1), "cut at sync {sync}, after {done} steps: {found:?}");
    }
}

#[tokio::test]
async fn after_a_failed_sync_the_store_goes_on_and_what_it_then_acknowledges_survives_a_power_cut() {
    for sync in 0..40 {
        let (folder, disk) = (TempDir::new().unwrap(), disk(sync, false));
        let (store, mut failures) = (store_on(folder.path(), &disk), 0);
        disk.until_fault.store(sync.cast_signed(), SeqCst);
        for number in 0..25 {
            while step(&store, number).await.is_err() {
                failures += 1;
                assert_eq!(failures, 1, "no recovery from the fault at sync {sync}");
            }
        }
        disk.is_off.store(true, SeqCst);
        drop(store);
        assert_eq!(stored(&real_store(folder.path())), [22, 23, 24], "fault at sync {sync}");
    }
}

#[tokio::test]
async fn deleted_bodies_give_their_space_back_but_not_while_a_snapshot_can_see_them() {
    let folder = TempDir::new().unwrap();
    let store = real_store(folder.path());
    let used = || {
        folder
            .path()
            .join("bodies")
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().blocks() * 512)
            .sum::<u64>()
    };
    let body: Body =
        store.write(|records| Ok::<_, StoreError>(records.put_body(&vec![1; 1 << 20].into()))).await.unwrap();
    let snapshot = store.backend.snapshot().unwrap();
    store.write(move |records| records.drop_body(body)).await.unwrap();
    for number in 0..200 {
        step(&store, number).await.unwrap();
    }
    assert!(Records::over(&*snapshot).body(body).unwrap() == vec![1; 1 << 20]);
    assert!(used() > 2 << 20);

    drop(snapshot);
    step(&store, 200).await.unwrap();
    assert!(used() < 256 << 10, "{} bytes are still used", used());
    assert_eq!(store.read(|records| records.list::<Preview>(Query::all(), 9)).unwrap().len(), 3);
}

#[tokio::test]
async fn replaying_the_journal_does_not_bring_back_the_bytes_of_a_deleted_body() {
    const ERASED: &[u8] = b"to be erased";
    let (folder, disk) = (TempDir::new().unwrap(), disk(0, true));
    let store = store_on(folder.path(), &disk);
    step(&store, 0).await.unwrap();
    step(&store, 1).await.unwrap();
    let body = store.write(|records| Ok::<_, StoreError>(records.put_body(&ERASED.into()))).await.unwrap();
    store.write(move |records| records.drop_body(body)).await.unwrap();
    disk.is_off.store(true, SeqCst);
    drop(store);

    assert_eq!(stored(&real_store(folder.path())), [0, 1]);
    let segments = folder.path().join("bodies").read_dir().unwrap();
    let bytes: Vec<_> = segments.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    assert!(!bytes.is_empty() && memchr::memmem::find(&bytes, ERASED).is_none());
}
