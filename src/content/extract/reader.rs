//! Walks a file and the files inside it, within the limits, and gathers their text.

use std::io::{Cursor, Read};

use zip::ZipArchive;

use super::{
    Contents, Piece, TEXT_BYTES, Unreadable,
    format::{self, Format},
    office, pdf, rtf, tnef,
};
use crate::content::{
    body::{Layout, Shown},
    decode, from_saved,
    mime::Message,
    view,
};

/// Archives, documents and mail inside one another.
const DEPTH: usize = 5;
const FILES: usize = 10_000;
const UNPACKED_BYTES: usize = 256 << 20;

pub type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

#[derive(Default)]
pub struct Reader {
    pub contents: Contents,
    depth: usize,
    files: usize,
    text_bytes: usize,
    unpacked_bytes: usize,
    /// Inside something that no reader is shown.
    is_aside: bool,
}

impl Reader {
    pub fn read(bytes: &[u8], filename: &str) -> Contents {
        let mut reader = Self::default();
        reader.file(bytes, filename);
        reader.contents
    }

    pub fn file(&mut self, bytes: &[u8], filename: &str) {
        self.depth += 1;
        let outcome = self.by_format(bytes, filename);
        self.depth -= 1;
        self.note(outcome);
    }

    fn by_format(&mut self, bytes: &[u8], filename: &str) -> Result<(), Unreadable> {
        match Format::of(bytes, filename) {
            Format::Text => {
                let (text, is_damaged) = decode::checked(bytes, None);
                self.contents.has_table |= format::is_table(&text, filename);
                self.contents.is_plain = self.depth == 1 && !is_damaged;
                let is_html = format::is_html(&text, filename);
                self.add(text.into_owned(), is_html, true);
                if is_damaged { Err(Unreadable::Unsupported) } else { Ok(()) }
            }
            Format::Picture => Err(Unreadable::NoText),
            Format::Other => Err(Unreadable::Unsupported),
            _ if self.depth > DEPTH => Err(Unreadable::TooLarge),
            Format::Mail => self.mail(bytes),
            Format::Pdf => pdf::read(self, bytes),
            Format::Zip => self.zip(bytes),
            Format::Compound if format::has_stream(bytes, "EncryptedPackage") => Err(Unreadable::Encrypted),
            Format::Compound => {
                // Of an old workbook only the cells are read, and of other old Office files nothing.
                let _ = office::workbook(self, bytes);
                Err(Unreadable::Unsupported)
            }
            Format::Rtf => {
                rtf::read(self, bytes);
                Ok(())
            }
            Format::Tnef => tnef::read(self, bytes).ok_or(Unreadable::Failed),
        }
    }

    pub fn note(&mut self, outcome: Result<(), Unreadable>) {
        self.contents.unread = self.contents.unread.or(outcome.err());
    }

    pub fn add(&mut self, text: String, is_html: bool, is_shown: bool) {
        self.text_bytes += text.len();
        if self.text_bytes > TEXT_BYTES {
            self.note(Err(Unreadable::TooLarge));
        } else if !text.trim().is_empty() {
            self.contents.pieces.push(Piece { text, is_html, is_shown: is_shown && !self.is_aside });
        }
    }

    pub fn shown(&mut self, text: String) {
        self.add(text, false, true);
    }

    pub fn aside(&mut self, text: String) {
        self.add(text, false, false);
    }

    /// A file that a document carries without showing it.
    pub fn carried(&mut self, bytes: &[u8], filename: &str) {
        let was_aside = std::mem::replace(&mut self.is_aside, true);
        self.file(bytes, filename);
        self.is_aside = was_aside;
    }

    /// A file in an archive or a message, under its name if it has text to show.
    pub fn named(&mut self, bytes: &[u8], filename: &str) {
        let heading = self.contents.pieces.len();
        self.shown(format!("[file: {filename} ]"));
        self.file(bytes, filename);
        if let Some([heading, rest @ ..]) = self.contents.pieces.get_mut(heading..) {
            heading.is_shown = rest.iter().any(|piece| piece.is_shown);
        }
    }

    /// Counts bytes that decompression made.
    pub fn unpacked(&mut self, length: usize) -> Result<(), Unreadable> {
        self.unpacked_bytes += length;
        if self.unpacked_bytes > UNPACKED_BYTES { Err(Unreadable::TooLarge) } else { Ok(()) }
    }

    /// The name and bytes of an entry. Sizes are counted, since an archive may lie about them.
    pub fn entry(&mut self, archive: &mut Archive, index: usize) -> Result<(String, Vec<u8>), Unreadable> {
        self.files += 1;
        let raw = archive.by_index_raw(index).map_err(|_| Unreadable::Failed)?;
        let (name, is_encrypted) = (decode::text(raw.name_raw(), None).into_owned(), raw.encrypted());
        self.aside(raw.comment().to_owned());
        drop(raw);
        if is_encrypted {
            self.aside(name);
            return Err(Unreadable::Encrypted);
        }
        let mut bytes = Vec::new();
        let room = UNPACKED_BYTES.saturating_sub(self.unpacked_bytes) as u64;
        let entry = archive.by_index(index).map_err(|_| Unreadable::Unsupported)?;
        let outcome = entry.take(room + 1).read_to_end(&mut bytes);
        self.unpacked(bytes.len())?;
        outcome.map(|_| (name, bytes)).map_err(|_| Unreadable::Failed)
    }

    fn zip(&mut self, bytes: &[u8]) -> Result<(), Unreadable> {
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|_| Unreadable::Failed)?;
        if self.files + archive.len() > FILES {
            return Err(Unreadable::TooLarge);
        }
        if archive.has_duplicate_names() || archive.offset() > 0 {
            self.note(Err(Unreadable::Failed));
        }
        self.aside(decode::text(archive.comment(), None).into_owned());
        if office::is_document(&archive) {
            return office::read(self, &mut archive, bytes);
        }
        for index in 0..archive.len() {
            match self.entry(&mut archive, index) {
                // The macOS archiver adds these, with a file's attributes or a folder's layout.
                Ok((name, bytes)) if bytes.starts_with(b"\0\x05\x16\x07") || bytes.starts_with(b"\0\0\0\x01Bud1") => {
                    self.aside(format!("{name}\n{}", String::from_utf8_lossy(&bytes).replace('\0', "")));
                }
                Ok((name, bytes)) => self.named(&bytes, &name),
                Err(reason) => self.note(Err(reason)),
            }
        }
        Ok(())
    }

    fn mail(&mut self, saved: &[u8]) -> Result<(), Unreadable> {
        if saved.starts_with(b"From ") {
            let starts = memchr::memmem::find_iter(saved, b"\nFrom ").map(|at| at + 1).chain([saved.len()]);
            let mut start = 0;
            for end in starts {
                self.message(&from_saved(&saved[start..end]))?;
                start = end;
            }
            return Ok(());
        }
        self.message(saved.strip_prefix(b"\xef\xbb\xbf").unwrap_or(saved))
    }

    fn message(&mut self, raw: &[u8]) -> Result<(), Unreadable> {
        let Message { root, past_limit } = Message::parse(raw);
        let heading =
            ["From", "To", "Date", "Subject"].map(|name| format!("{name}: {}", decode::words(root.headers.get(name))));
        self.shown(heading.join("\n"));
        let Layout { shown, files } = Layout::of(&root);
        // Whatever is no part's body: headers, and the text before the first boundary and after the last.
        let (mut rest, mut at) = (String::new(), 0);
        for part in root.leaves() {
            let start = part.body.as_ptr().addr().saturating_sub(raw.as_ptr().addr());
            if let Some(between) = raw.get(at..start).filter(|_| !part.body.is_empty()) {
                rest.push_str(&unfolded(between, &heading));
                at = start + part.body.len();
            }
            if files.iter().any(|file| std::ptr::eq(*file, part)) {
                self.named(
                    &part.bytes(),
                    &part.filename().unwrap_or_else(|| if part.is_mail() { "mail.eml" } else { "" }.into()),
                );
            } else {
                let is_shown =
                    shown.iter().any(|shown| matches!(shown, Shown::Text(text, _) if std::ptr::eq(*text, part)));
                let (text, is_damaged) = view::source(part);
                self.add(text, part.media_type().1 == "html", is_shown);
                self.note(if is_damaged { Err(Unreadable::Unsupported) } else { Ok(()) });
            }
        }
        self.aside(rest + &unfolded(raw.get(at..).unwrap_or_default(), &heading));
        past_limit.map_or(Ok(()), |_| Err(Unreadable::TooLarge))
    }
}

/// Header lines with their encoded words decoded, but for those already shown.
fn unfolded(headers: &[u8], shown: &[String]) -> String {
    let text = decode::text(headers, None).replace("\r\n", "\n").replace("\n ", " ").replace("\n\t", " ");
    let lines = text.lines().map(|line| decode::words(line.as_bytes())).filter(|line| !shown.contains(line));
    lines.map(|line| line + "\n").collect()
}
