//! What a file really is. Its bytes decide, and its name only tells kinds of text apart.

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use memchr::memmem;

use crate::content::{decode, headers::Headers};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Mail,
    Pdf,
    Zip,
    /// The container of old Office files, and of new ones with a password.
    Compound,
    Rtf,
    Tnef,
    Picture,
    Other,
}

impl Format {
    pub fn of(bytes: &[u8], filename: &str) -> Self {
        match Self::by_signature(bytes) {
            Some(format) => format,
            None if !is_text(bytes) && infer::is_image(bytes) => Self::Picture,
            None if is_mail(bytes, filename) => Self::Mail,
            None if is_text(bytes) => Self::Text,
            None => Self::Other,
        }
    }

    fn by_signature(bytes: &[u8]) -> Option<Self> {
        match bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii_start() {
            [b'%', b'P', b'D', b'F', b'-', ..] => Some(Self::Pdf),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Zip),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Self::Compound),
            [b'{', b'\\', b'r', b't', b'f', ..] => Some(Self::Rtf),
            [0x78, 0x9f, 0x3e, 0x22, ..] => Some(Self::Tnef),
            _ => None,
        }
    }
}

/// Whether the bytes open as a document, an archive or a picture, by a signature too long to be chance.
pub fn is_known_file(bytes: &[u8]) -> bool {
    let others: [&[u8]; 7] = [b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"\x1f\x8b\x08", b"7z\xbc\xaf", b"Rar!"];
    Format::by_signature(bytes).is_some() || others.iter().any(|signature| bytes.starts_with(signature))
}

fn has_extension(filename: &str, extensions: &[&str]) -> bool {
    filename.rsplit_once('.').is_some_and(|(_, own)| extensions.iter().any(|listed| own.eq_ignore_ascii_case(listed)))
}

/// Text has none of the controls that binary files are full of, and a binary file shows that early.
fn is_text(bytes: &[u8]) -> bool {
    let is_clean = |text: &[u8]| !text.iter().fold(false, |any, byte| any | matches!(byte, 0..=6 | 0x10..=0x19));
    let opening = bytes.get(..4096).unwrap_or(bytes);
    [opening, bytes].iter().all(|bytes| is_clean(decode::text(bytes, None).as_bytes()))
}

/// `text` in the encoding of `original`, with its byte-order mark.
pub fn encode_like(original: &[u8], text: &str) -> Vec<u8> {
    let (encoding, mark) = Encoding::for_bom(original).unwrap_or((UTF_8, 0));
    let body = if encoding == UTF_8 {
        text.as_bytes().to_vec()
    } else {
        text.encode_utf16().flat_map(if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes }).collect()
    };
    [&original[..mark], &body].concat()
}

fn is_mail(bytes: &[u8], filename: &str) -> bool {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let after_envelope = bytes.strip_prefix(b"From ").and_then(|rest| rest.splitn(2, |&byte| byte == b'\n').nth(1));
    let headers = Headers::split(after_envelope.unwrap_or(bytes));
    let count = |names: &[&str]| names.iter().filter(|name| headers.has(name)).count();
    count(&["MIME-Version", "Content-Transfer-Encoding", "Content-Type", "Message-ID", "Received"]) > 0
        || count(&["From", "To", "Subject", "Date"]) >= if has_extension(filename, &["eml"]) { 1 } else { 3 }
}

pub fn is_html(text: &str, filename: &str) -> bool {
    let opening = text.trim_start();
    let opening = opening[..opening.floor_char_boundary(512)].to_ascii_lowercase();
    has_extension(filename, &["html", "htm", "xhtml"])
        || opening.starts_with('<')
            && ["<html", "<body", "<div", "<p>", "<table"].iter().any(|tag| opening.contains(tag))
}

/// CSV by its name, or by rows that all have the same number of cells.
pub fn is_table(text: &str, filename: &str) -> bool {
    let opening = &text[..text.floor_char_boundary(64 << 10)];
    let heading = opening.lines().next().unwrap_or_default();
    let has_rows = |delimiter: u8| {
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).delimiter(delimiter);
        let rows: Result<Vec<_>, _> = reader.from_reader(opening.as_bytes()).into_byte_records().take(10).collect();
        // In prose a space follows the comma, and in code a semicolon ends the line.
        let is_cell = |cell: &[u8]| !cell.is_empty() && !cell.starts_with(b" ");
        rows.is_ok_and(|rows| rows.len() >= 3 && rows[0].len() >= 2 && rows[0].iter().all(is_cell))
    };
    has_extension(filename, &["csv", "tsv"])
        || !heading.starts_with(['{', '[', '<']) && [b',', b';', b'\t', b'|'].into_iter().any(has_rows)
}

/// The media type that the bytes have.
pub fn real_type(bytes: &[u8], filename: &str) -> &'static str {
    let names = |entry: &str| memmem::rfind(bytes, entry.as_bytes()).is_some();
    let known = || infer::get(bytes).map_or("application/octet-stream", |found| found.mime_type());
    match Format::of(bytes, filename) {
        Format::Text => match decode::text(bytes, None) {
            text if is_html(&text, filename) => "text/html",
            text if is_table(&text, filename) => "text/csv",
            text if text.starts_with("BEGIN:VCALENDAR") => "text/calendar",
            text if text.starts_with("BEGIN:VCARD") => "text/vcard",
            _ => "text/plain",
        },
        Format::Mail => "message/rfc822",
        Format::Pdf => "application/pdf",
        // The names of a ZIP's entries are never compressed.
        Format::Zip if names("word/document.xml") => {
            "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
        }
        Format::Zip if names("xl/workbook.xml") => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        Format::Zip if names("ppt/presentation.xml") => {
            "application/vnd.openxmlformats-officedocument.presentationml.presentation"
        }
        // Telling old Office files apart means parsing them, which only the child may do.
        Format::Compound if has_stream(bytes, "WordDocument") => "application/msword",
        Format::Compound if has_stream(bytes, "Workbook") => "application/vnd.ms-excel",
        Format::Compound => "application/x-ole-storage",
        Format::Rtf => "application/rtf",
        Format::Tnef => "application/vnd.ms-tnef",
        Format::Zip | Format::Picture | Format::Other => known(),
    }
}

/// A compound file names its streams in UTF-16.
pub fn has_stream(bytes: &[u8], name: &str) -> bool {
    memmem::find(bytes, &name.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).is_some()
}
