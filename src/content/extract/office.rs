//! Office Open XML and OpenDocument: DOCX, XLSX, PPTX and their relatives, which are ZIP files of XML.

use std::{collections::HashSet, io::Cursor};

use calamine::{Data, Reader as _, SheetVisible};
use quick_xml::events::{BytesStart, Event};

use super::{
    Unreadable,
    format::Format,
    reader::{Archive, Reader},
};
use crate::content::{decode, words::is_one_of};

/// How the names of the parts that a reader sees begin.
const SHOWN: &str =
    "word/document|word/header|word/footer|word/footnotes|word/endnotes|word/comments.|ppt/slides/slide|content.xml";
/// Elements all of whose attributes may hold words, and the attributes that may in any element.
const WORDED_ELEMENTS: &str = "docVar|sheet|connection|dbPr|webPr|s|listItem|default|alias|tag|textpath";
const WORDED_ATTRIBUTES: &str = "Target|href|descr|title|author|instr|tooltip|prompt|display|name";

pub fn is_document(archive: &Archive) -> bool {
    let has = |name| archive.index_for_name(name).is_some();
    ["word/document.xml", "xl/workbook.xml", "xl/workbook.bin", "ppt/presentation.xml"].into_iter().any(has)
        || has("[Content_Types].xml") && has("_rels/.rels")
        || has("mimetype") && has("content.xml")
}

pub fn read(reader: &mut Reader, archive: &mut Archive, bytes: &[u8]) -> Result<(), Unreadable> {
    let first_piece = reader.contents.pieces.len();
    let mut entries = (0..archive.len()).map(|index| reader.entry(archive, index)).collect::<Result<Vec<_>, _>>()?;
    // The body first, and slide 2 before slide 10.
    entries.sort_by_key(|(name, _)| (name != "word/document.xml", name.len(), name.clone()));
    let is_workbook = entries
        .iter()
        .any(|(name, bytes)| name.starts_with("xl/") || name == "mimetype" && bytes.ends_with(b"spreadsheet"));
    let cells =
        if is_workbook { workbook(reader, bytes).map_err(|reason| reader.note(Err(reason))).ok() } else { None };
    let mut has_pictures = false;
    for (name, bytes) in entries {
        let lower = name.to_ascii_lowercase();
        let extension = lower.rsplit('.').next().unwrap_or_default();
        if matches!(extension, "xml" | "rels" | "vml" | "rdf") {
            let xml = decode::text(&bytes, None);
            let Some(Text { body, aside }) = Text::of(&xml, cells.is_some() && lower.contains("worksheets/")) else {
                reader.aside(xml.into_owned());
                reader.note(Err(Unreadable::Failed));
                continue;
            };
            match &cells {
                Some(cells) => reader
                    .aside(body.lines().filter(|line| !cells.contains(*line)).flat_map(|line| [line, "\n"]).collect()),
                None => reader.add(body, false, SHOWN.split('|').any(|start| lower.starts_with(start))),
            }
            reader.aside(aside);
        } else if lower.contains("thumbnail") || lower.contains("printersettings") || lower.contains("fonts/") {
            reader.aside(name);
        } else if matches!(extension, "emf" | "wmf") || Format::of(&bytes, &name) == Format::Picture {
            has_pictures = true;
        } else {
            reader.aside(name.clone());
            reader.carried(&bytes, &name);
        }
    }
    reader.contents.has_pictures |= has_pictures;
    let has_text = reader.contents.pieces.iter().skip(first_piece).any(|piece| piece.is_shown);
    if has_pictures && !has_text { Err(Unreadable::NoText) } else { Ok(()) }
}

/// Adds each sheet as rows of cells parted by tabs, and returns the lines of text in the cells.
pub fn workbook(reader: &mut Reader, bytes: &[u8]) -> Result<HashSet<String>, Unreadable> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(|_| Unreadable::Failed)?;
    reader.contents.has_table = true;
    let mut strings = HashSet::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.typ != calamine::SheetType::WorkSheet {
            continue;
        }
        let cells = workbook.worksheet_range(&sheet.name).map_err(|_| Unreadable::Failed)?;
        let mut text = format!("[sheet: {} ]\n", sheet.name);
        for row in cells.rows().filter(|row| row.iter().any(|cell| *cell != Data::Empty)) {
            text.push_str(row.iter().map(cell).collect::<Vec<_>>().join("\t").trim_end());
            text.push('\n');
            let written = row.iter().filter_map(|cell| if let Data::String(text) = cell { Some(text) } else { None });
            strings.extend(written.flat_map(|text| text.lines()).map(str::to_owned));
        }
        reader.add(text, false, sheet.visible == SheetVisible::Visible && !cells.is_empty());
    }
    Ok(strings)
}

fn cell(data: &Data) -> String {
    match data {
        Data::DateTime(time) if time.is_datetime() => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        other => other.to_string(),
    }
}

#[derive(Default)]
struct Text {
    body: String,
    /// Deleted and hidden text, field codes, link targets and descriptions.
    aside: String,
}

impl Text {
    /// Runs join up, since an editor splits words between them at will.
    fn of(xml: &str, skips_values: bool) -> Option<Self> {
        let mut text = Self::default();
        let mut parser = quick_xml::Reader::from_str(xml);
        parser.config_mut().expand_empty_elements = true;
        let (mut open, mut is_hidden_run, mut has_own_text) = (String::new(), false, false);
        // Open elements that repeat a text: the copy for older programs, and the place that it was moved from.
        let mut copies = 0_usize;
        let is_copy = |name: &str| matches!(name, "Fallback" | "moveFrom");
        loop {
            let event = parser.read_event().ok()?;
            let is_aside = is_hidden_run || copies > 0 || matches!(open.as_str(), "delText" | "instrText");
            let is_skipped = skips_values && open == "v"
                || matches!(open.as_str(), "posOffset" | "col" | "row" | "colOff" | "rowOff");
            let written = match &event {
                Event::Text(written) if written.trim().is_empty() && written.contains('\n') => continue,
                Event::Text(written) => written.to_string(),
                Event::CData(written) => written.to_string(),
                Event::GeneralRef(name) => html_escape::decode_html_entities(&format!("&{};", &**name)).into_owned(),
                Event::Comment(comment) => {
                    text.aside.extend([&**comment, "\n"]);
                    continue;
                }
                Event::Start(element) => {
                    element.local_name().into_inner().clone_into(&mut open);
                    is_hidden_run |= open == "vanish" && !element.contains("\"0\"") && !element.contains("\"false\"");
                    is_hidden_run &= open != "r";
                    copies += usize::from(is_copy(&open));
                    text.open(element);
                    continue;
                }
                Event::End(element) => {
                    text.close(element.local_name().into_inner(), std::mem::take(&mut has_own_text));
                    is_hidden_run &= !matches!(element.local_name().into_inner(), "r" | "p");
                    copies = copies.saturating_sub(is_copy(element.local_name().into_inner()).into());
                    open.clear();
                    continue;
                }
                Event::Eof => return Some(text),
                _ => continue,
            };
            if !is_skipped {
                has_own_text = true;
                if is_aside { &mut text.aside } else { &mut text.body }.push_str(&written);
            }
        }
    }

    fn open(&mut self, element: &BytesStart) {
        let name = element.local_name().into_inner();
        match name {
            "tab" if element.attributes_raw().trim().is_empty() => self.body.push('\t'),
            "br" | "cr" | "line-break" => self.body.push('\n'),
            "noBreakHyphen" => self.body.push('-'),
            "s" => self.body.push(' '),
            _ => {}
        }
        for attribute in element.attributes().with_checks(false).flatten() {
            if is_one_of(name, WORDED_ELEMENTS) || is_one_of(attribute.key.local_name().into_inner(), WORDED_ATTRIBUTES)
            {
                self.aside.extend(["\n", &html_escape::decode_html_entities(&attribute.value), "\n"]);
            }
        }
    }

    fn close(&mut self, name: &str, has_own_text: bool) {
        match name {
            "tc" | "table-cell" | "tr" | "table-row" => {
                if self.body.ends_with('\n') || name.ends_with(['r', 'w']) && self.body.ends_with('\t') {
                    self.body.pop();
                }
                self.body.push(if name.ends_with(['r', 'w']) { '\n' } else { '\t' });
            }
            "t" | "span" | "a" | "delText" | "instrText" | "s" | "tab" => {}
            "p" | "h" | "si" | "is" | "comment" => {
                self.body.push('\n');
                self.aside.push('\n');
            }
            _ if has_own_text => self.body.push('\n'),
            _ => {}
        }
    }
}
