//! The files of a message, under safe names and their real types.

use aws_lc_rs::digest::{SHA256, digest};

use super::{
    body::Layout,
    decode,
    extract::{is_known_file, real_type},
    invisible::strip_invisible,
    mime::{Message, Part},
    view,
};
use crate::model::Attachment;

/// File systems allow 255.
const NAME_BYTES: usize = 200;
const EXTENSION_BYTES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    AsSent,
    /// Text is recoded from the charset that its part names, which the file alone does not tell.
    Utf8,
}

/// The attachment that [`super::read`] lists under `index`, with its bytes.
pub fn attachment(raw: &[u8], index: usize, form: Form) -> Option<(Attachment, Vec<u8>)> {
    let message = Message::parse(raw);
    let part = *Layout::of(&message.root).files.get(index)?;
    let bytes = part.bytes();
    // Some senders put a charset on every part, whatever it holds.
    let is_recoded = form == Form::Utf8 && !part.is_mail() && !is_known_file(&bytes);
    let charset = view::charset(part, &bytes).filter(|_| is_recoded);
    let recoded = charset.map(|charset| decode::text(&bytes, Some(charset)).into_owned().into_bytes());
    Some((describe(part, &bytes, index), recoded.unwrap_or_else(|| bytes.into_owned())))
}

pub fn describe(part: &Part, bytes: &[u8], index: usize) -> Attachment {
    let filename = part.filename().and_then(|name| safe_name(&name)).unwrap_or_else(|| {
        let extension = match part.media_type() {
            _ if part.is_mail() => ".eml",
            ("text", "calendar") => ".ics",
            ("text", "html") => ".html",
            ("text" | "message", _) => ".txt",
            _ => "",
        };
        format!("attachment-{index}{extension}")
    });
    let content_type = real_type(bytes, &filename);
    let sha256 = data_encoding::HEXLOWER.encode(digest(&SHA256, bytes).as_ref());
    Attachment { index, filename, content_type: content_type.to_owned(), size_bytes: bytes.len(), sha256 }
}

/// A name that is no path, option, dot file or Windows device.
fn safe_name(declared: &str) -> Option<String> {
    let name = strip_invisible(declared).replace(['\n', '\t'], " ");
    let name = name.rsplit(['/', '\\']).next()?.replace(['<', '>', ':', '"', '|', '?', '*', '`', '$'], "_");
    let name = name.trim_start_matches(['.', '-', '~', ' ']).trim_end_matches(['.', ' ']);
    let dot = name.rfind('.').filter(|dot| name.len() - dot <= EXTENSION_BYTES).unwrap_or(name.len());
    let (stem, extension) = name.split_at(dot);
    let stem = &stem[..stem.floor_char_boundary(NAME_BYTES - extension.len())];
    let device = stem.split('.').next()?.to_ascii_lowercase();
    let is_device = matches!(
        device.as_bytes(),
        b"con" | b"prn" | b"aux" | b"nul" | [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']
    );
    (!stem.is_empty()).then(|| format!("{}{stem}{extension}", if is_device { "_" } else { "" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_name_cannot_leave_its_folder_or_disguise_its_ending() {
        for (declared, safe) in [
            ("Preisliste März (2).pdf", Some("Preisliste März (2).pdf")),
            ("../../.ssh/authorized_keys", Some("authorized_keys")),
            ("C:\\Users\\a\\.profile", Some("profile")),
            ("quote\u{202e}fdp.exe", Some("quotefdp.exe")),
            ("-rf\r\n$(id).txt. ", Some("rf _(id).txt")),
            ("NUL.txt", Some("_NUL.txt")),
            ("..", None),
        ] {
            assert_eq!(safe_name(declared).as_deref(), safe);
        }
        assert_eq!(safe_name(&format!("{}.pdf", "é".repeat(500))), Some(format!("{}.pdf", "é".repeat(98))));
    }
}
