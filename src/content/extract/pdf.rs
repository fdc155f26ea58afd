//! PDF (ISO 32000-1): its pages, and the strings and files that it keeps beside them.

use std::collections::HashSet;

use lopdf::{Dictionary, Document, Object};

use super::{Unreadable, pdf_page, reader::Reader};

pub fn read(reader: &mut Reader, bytes: &[u8]) -> Result<(), Unreadable> {
    let is_encrypted = memchr::memmem::rfind(bytes, b"/Encrypt").is_some();
    // A file that only restricts printing or editing opens with the empty password.
    let document =
        Document::load_mem(bytes).map_err(|_| if is_encrypted { Unreadable::Encrypted } else { Unreadable::Failed })?;
    if document.is_encrypted() {
        return Err(Unreadable::Encrypted);
    }
    let mut fonts = pdf_page::Fonts::default();
    let mut has_text = false;
    let pages: Vec<_> = document.page_iter().collect();
    if pages.is_empty() {
        return Err(Unreadable::Failed);
    }
    // A deleted page often stays in the file.
    let listed: HashSet<_> = pages.iter().collect();
    for (id, object) in &document.objects {
        if object.as_dict().is_ok_and(|page| page.has_type(b"Page")) && !listed.contains(id) {
            let page = pdf_page::read(&document, *id, &mut fonts, reader);
            reader.aside(page.text);
        }
    }
    for id in pages {
        let page = pdf_page::read(&document, id, &mut fonts, reader);
        let is_blank = page.text.trim().is_empty();
        has_text |= !is_blank;
        reader.contents.has_pictures |= page.has_pictures;
        reader.note(page.unread.or((is_blank && page.has_pictures).then_some(Unreadable::NoText)).map_or(Ok(()), Err));
        reader.shown(page.text);
    }
    let mut strings = Strings::default();
    for object in document.objects.values() {
        strings.gather(&document, object, reader);
    }
    has_text |= !strings.answers.is_empty();
    reader.shown(strings.answers);
    reader.aside(strings.others);
    if has_text { Ok(()) } else { Err(Unreadable::NoText) }
}

#[derive(Default)]
struct Strings {
    /// What was filled into a form, or typed onto a page.
    answers: String,
    /// Metadata, notes, bookmarks, link targets and scripts.
    others: String,
}

fn text(object: &Object) -> Option<String> {
    let bytes = object.as_str().ok()?;
    Some(lopdf::decode_text_string(object).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into_owned()))
}

impl Strings {
    fn gather(&mut self, document: &Document, object: &Object, reader: &mut Reader) {
        match object {
            Object::String(..) => self.others.extend(text(object).map(|text| text + "\n")),
            Object::Array(items) => items.iter().for_each(|item| self.gather(document, item, reader)),
            Object::Dictionary(dictionary) => self.entries(document, dictionary, reader),
            Object::Stream(stream) => self.entries(document, &stream.dict, reader),
            _ => {}
        }
    }

    fn entries(&mut self, document: &Document, dictionary: &Dictionary, reader: &mut Reader) {
        let string = |key: &[u8]| dictionary.get(key).ok().and_then(text);
        let is_note = matches!(dictionary.get(b"Subtype").and_then(Object::as_name), Ok(b"FreeText" | b"Text"));
        for (key, value) in dictionary {
            // Section 12.7.4.2: a check box or a radio button has the name of its state for a value.
            let answer = || {
                let value = document.dereference(value).ok()?.1;
                text(value)
                    .or_else(|| string(b"T").and(value.as_name().ok()).map(|name| String::from_utf8_lossy(name).into()))
            };
            match key.as_slice() {
                b"V" if let Some(answer) = answer() => {
                    self.answers.extend([&string(b"T").unwrap_or_default(), ": ", &answer, "\n"]);
                }
                b"Contents" if is_note && let Some(note) = text(value) => self.answers.extend([&note, "\n"]),
                // Section 7.11.4: embedded files.
                b"EF" => {
                    let name = string(b"UF").or_else(|| string(b"F")).unwrap_or_default();
                    let files = document.dereference(value).and_then(|(_, files)| files.as_dict());
                    let mut streams: Vec<_> = files.into_iter().flatten().map(|(_, stream)| stream).collect();
                    streams.dedup();
                    for stream in streams {
                        carried(document, stream, &name, reader);
                    }
                }
                b"Metadata" | b"XFA" | b"JS" | b"RC" => {
                    let value = document.dereference(value).map_or(value, |(_, value)| value);
                    for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                        carried(document, item, "", reader);
                    }
                    self.gather(document, value, reader);
                }
                _ => self.gather(document, value, reader),
            }
        }
    }
}

fn carried(document: &Document, object: &Object, name: &str, reader: &mut Reader) {
    if let Ok(stream) = document.dereference(object).and_then(|(_, stream)| stream.as_stream()) {
        match pdf_page::unpack(stream, reader) {
            Ok(bytes) => reader.carried(&bytes, name),
            Err(reason) => reader.note(Err(reason)),
        }
    }
}
