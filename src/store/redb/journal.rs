//! The journal: the commits since the last checkpoint, each as its length, its hash and its rows.
//!
//! The file is overwritten from its start after each checkpoint, since syncing is quickest where nothing grows.
//! Each hash is keyed by the one before, and the first by the checkpoint's random salt, so replay stops at a torn
//! record and never mistakes leftovers for a commit.

use bytes::Bytes;
use redb::StorageBackend;

use super::Result;

/// Bounds both the replay at start-up and the pause for a checkpoint.
const MOST_BYTES: u64 = if cfg!(test) { 8 << 10 } else { 32 << 20 };

/// The file grows by this many zeros at a time, so that most syncs have no new size or block to record.
const GROWTH: u64 = MOST_BYTES / 128;

pub type Salt = [u8; 32];

pub struct Journal<F> {
    file: F,
    /// Where the next record goes and its key; `None` until a checkpoint starts the journal.
    end: Option<(u64, Salt)>,
    /// How much of the file has been written since it was opened.
    grown: u64,
}

impl<F: StorageBackend> Journal<F> {
    pub fn new(file: F) -> Self {
        Self { file, end: None, grown: 0 }
    }

    pub fn replay(&self, mut key: Salt, mut apply: impl FnMut(&Bytes) -> Result<()>) -> Result<()> {
        // A killed process may have written a record that it had not synced, and it is about to count.
        self.file.sync_data()?;
        let mut bytes = vec![0; usize::try_from(self.file.len()?.min(MOST_BYTES)).unwrap_or_default()];
        self.file.read(0, &mut bytes)?;
        let bytes = Bytes::from(bytes);
        let mut rest = &bytes[..];
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((hash, after)) = after.split_first_chunk()
            && let Some((record, after)) = after.split_at_checked(u32::from_be_bytes(*length) as usize)
            && blake3::keyed_hash(&key, record) == *hash
        {
            apply(&bytes.slice_ref(record))?;
            (key, rest) = (*hash, after);
        }
        Ok(())
    }

    /// Whether the record is now durable. If not, only a checkpoint can commit it.
    pub fn append(&mut self, record: &[u8]) -> bool {
        let (Some((at, key)), Ok(length)) = (self.end.take(), u32::try_from(record.len())) else { return false };
        let end = at + 36 + u64::from(length);
        if end > MOST_BYTES {
            return false;
        }
        if end > self.grown {
            self.grown = end.next_multiple_of(GROWTH);
            // On a full disk the record itself may still fit.
            _ = self.file.write(end, &vec![0; usize::try_from(self.grown - end).unwrap_or_default()]);
        }
        let hash = *blake3::keyed_hash(&key, record).as_bytes();
        let framed = [&length.to_be_bytes()[..], &hash, record].concat();
        // After a failed sync the file's contents are unknown, so nothing is added behind it.
        match self.file.write(at, &framed).and_then(|()| self.file.sync_data()) {
            Ok(()) => self.end = Some((end, hash)),
            Err(error) => tracing::warn!(%error, "cannot write the journal; trying a checkpoint instead"),
        }
        self.end.is_some()
    }

    pub fn start(&mut self, salt: Salt) {
        self.end = Some((0, salt));
    }

    pub fn stop(&mut self) {
        self.end = None;
    }

    pub fn clear(&self) {
        _ = self.file.set_len(0);
    }
}
