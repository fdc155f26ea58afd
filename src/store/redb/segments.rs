//! The messages' bytes, appended to numbered files, so that each is written once and redb stays small.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque, btree_map::Entry},
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use bytes::Bytes;
use redb::StorageBackend;

use super::{Result, StoreError, folder::Folder, view::View};

const SEGMENT_BYTES: u64 = if cfg!(test) { 64 << 10 } else { 64 << 20 };
/// Each piece has disk blocks of its own, so that deleting it frees them whatever its neighbours do.
const BLOCK: usize = 4096;
/// Few large writes cost the kernel less than many small ones.
const BYTES_PER_WRITE: usize = 256 << 10;
const LARGE_BYTES: usize = 32 << 10;
/// Of the latest large mail.
const CACHED_BYTES: u64 = SEGMENT_BYTES / 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub segment: u64,
    offset: u64,
    length: u64,
}

/// An extent that no row points to any more.
pub struct Freed {
    pub extent: Extent,
    pub was_last_in_segment: bool,
}

fn path_of(bodies: &Path, segment: u64) -> PathBuf {
    bodies.join(format!("{segment:08}"))
}

fn open<F>(folder: &Folder<F>, segment: u64) -> Result<F> {
    folder.open(path_of(Path::new("bodies"), segment))
}

impl Extent {
    pub fn to_bytes(self) -> Vec<u8> {
        [self.segment, self.offset, self.length].map(u64::to_be_bytes).concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (&[segment, offset, length], []) = bytes.as_chunks() else {
            return Err(StoreError::of("a body's row is damaged"));
        };
        let [segment, offset, length] = [segment, offset, length].map(u64::from_be_bytes);
        Ok(Self { segment, offset, length })
    }

    pub fn read(self, bodies: &Path) -> Result<Bytes> {
        let (path, mut bytes) =
            (path_of(bodies, self.segment), vec![0; self.length.try_into().map_err(StoreError::of)?]);
        let read = File::open(&path).and_then(|file| file.read_exact_at(&mut bytes, self.offset));
        read.map(|()| bytes.into()).map_err(|error| StoreError::of(format!("cannot read {}: {error}", path.display())))
    }

    /// Gives its blocks back to the file system. Where that is not possible, they go when their whole segment does.
    fn punch(self, bodies: &Path) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            use nix::fcntl::{FallocateFlags as Flags, fallocate};
            let file = File::options().write(true).open(path_of(bodies, self.segment))?;
            let (offset, length) =
                (self.offset.cast_signed(), self.length.next_multiple_of(BLOCK as u64).cast_signed());
            fallocate(&file, Flags::FALLOC_FL_PUNCH_HOLE | Flags::FALLOC_FL_KEEP_SIZE, offset, length)?;
        }
        Ok(())
    }

    fn uncache(self, bodies: &Path) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            use nix::fcntl::{PosixFadviseAdvice::POSIX_FADV_DONTNEED, posix_fadvise};
            let file = File::open(path_of(bodies, self.segment))?;
            posix_fadvise(&file, self.offset.cast_signed(), self.length.cast_signed(), POSIX_FADV_DONTNEED)?;
        }
        Ok(())
    }
}

pub struct Segments<F> {
    folder: Arc<Folder<F>>,
    /// The segment being filled. Each opening starts a new one, so no torn end is ever written behind.
    number: u64,
    file: Option<F>,
    end: u64,
    is_synced: bool,
    gathered: Vec<u8>,
    /// The latest writes of large mail, and their total length.
    large: VecDeque<Extent>,
    large_bytes: u64,
    /// Extents that wait until the views which can still see them are gone, oldest first.
    waiting: VecDeque<(Weak<View>, Vec<Freed>)>,
}

impl<F: StorageBackend> Segments<F> {
    /// Clears away what a crash left behind.
    pub fn tidy(folder: Arc<Folder<F>>, in_use: &BTreeSet<u64>, freed: &[Freed]) -> Result<Self> {
        let (bodies, mut last) = (folder.bodies(), in_use.last().copied().unwrap_or(0));
        for entry in bodies.read_dir()? {
            let Some(segment) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            last = last.max(segment);
            if !in_use.contains(&segment) {
                fs::remove_file(path_of(&bodies, segment))?;
            }
        }
        for freed in freed {
            _ = freed.extent.punch(&bodies);
        }
        Ok(Self {
            folder,
            number: last + 1,
            file: None,
            end: 0,
            is_synced: true,
            gathered: Vec::new(),
            large: VecDeque::new(),
            large_bytes: 0,
            waiting: VecDeque::new(),
        })
    }

    /// Writes all the pieces or, so that a full disk keeps none of them, nothing.
    pub fn append(&mut self, pieces: &[&Bytes]) -> Result<Vec<Extent>> {
        if pieces.is_empty() {
            return Ok(Vec::new());
        }
        if self.is_full() && self.is_synced {
            (self.number, self.file, self.end) = (self.number + 1, None, 0);
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(open(&self.folder, self.number)?),
        };
        let (start, mut end, mut extents) = (self.end, self.end, Vec::new());
        self.is_synced = false;
        self.gathered.clear();
        for (number, piece) in (1..).zip(pieces) {
            extents.push(Extent {
                segment: self.number,
                offset: end + self.gathered.len() as u64,
                length: piece.len() as u64,
            });
            self.gathered.extend_from_slice(piece);
            self.gathered.resize(self.gathered.len().next_multiple_of(BLOCK), 0);
            if self.gathered.len() >= BYTES_PER_WRITE || number == pieces.len() {
                file.write(end, &self.gathered).inspect_err(|_| _ = file.set_len(start))?;
                end += self.gathered.len() as u64;
                self.gathered.clear();
            }
        }
        self.end = end;
        if pieces.iter().any(|piece| piece.len() >= LARGE_BYTES) {
            self.note_large(Extent { segment: self.number, offset: start, length: end - start });
        }
        Ok(extents)
    }

    /// Large mail stays in the kernel's cache only while it is new, or it would push out redb's pages.
    fn note_large(&mut self, written: Extent) {
        self.large.push_back(written);
        self.large_bytes += written.length;
        while let Some(oldest) = self.large.pop_front_if(|oldest| self.large_bytes - oldest.length >= CACHED_BYTES) {
            self.large_bytes -= oldest.length;
            _ = oldest.uncache(&self.folder.bodies());
        }
    }

    /// A full segment is synced, and then left for the next.
    pub fn is_full(&self) -> bool {
        self.end >= SEGMENT_BYTES
    }

    pub fn sync(&mut self) -> Result<()> {
        self.file.iter().filter(|_| !self.is_synced).try_for_each(F::sync_data)?;
        self.is_synced = true;
        Ok(())
    }

    /// Frees extents once `view`, the last to see them, and all before it are gone. A backup may hold one for long.
    pub fn free_after(&mut self, view: Arc<View>, mut freed: Vec<Freed>) {
        for freed in freed.iter_mut().filter(|freed| freed.extent.segment == self.number) {
            freed.was_last_in_segment = false;
        }
        self.waiting.pop_back_if(|(view, freed)| freed.is_empty() && view.strong_count() == 0);
        self.waiting.push_back((Arc::downgrade(&view), freed));
        drop(view);
        let bodies = self.folder.bodies();
        while let Some((_, freed)) = self.waiting.pop_front_if(|(view, _)| view.strong_count() == 0) {
            for Freed { extent, was_last_in_segment } in freed {
                // What fails here is only space, which comes back with the segment or at the next start.
                _ = if was_last_in_segment {
                    fs::remove_file(path_of(&bodies, extent.segment))
                } else {
                    extent.punch(&bodies)
                };
            }
        }
    }
}

/// The segments whose unsynced ends a replay writes again from the journal.
pub struct Rewritten<'a, F> {
    folder: &'a Folder<F>,
    files: BTreeMap<u64, F>,
}

impl<'a, F: StorageBackend> Rewritten<'a, F> {
    pub fn new(folder: &'a Folder<F>) -> Self {
        Self { folder, files: BTreeMap::new() }
    }

    pub fn write(&mut self, extent: Extent, bytes: &[u8]) -> Result<()> {
        let file = match self.files.entry(extent.segment) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => place.insert(open(self.folder, extent.segment)?),
        };
        Ok(file.write(extent.offset, bytes)?)
    }

    pub fn sync(self) -> Result<()> {
        Ok(self.files.values().try_for_each(F::sync_data)?)
    }
}
