//! Files for the sanitizer to look into, and what happens to those that it cannot read.

use std::io::{Cursor, Write};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use lopdf::{Document, Object, Stream, dictionary};
use serde_json::{Value, json};
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    harness::{Site, World, draft},
    sanitizer::{mail, scan, ssn, summary},
};

pub fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// With each character in a run of its own, and `part` in place of the body.
pub fn docx(part: &str, text: &str) -> Vec<u8> {
    let runs = text.chars().map(|c| format!("<w:r><w:t>&#{};</w:t></w:r>", u32::from(c))).collect::<Vec<_>>().concat();
    let (xml, empty) = (format!("<w:body><w:p>{runs}</w:p></w:body>"), "word/document.xml");
    zip(&[(part, xml.as_bytes()), (empty, b"<w:body/>")][..if part == empty { 1 } else { 2 }])
}

pub fn xlsx(state: &str, text: &str) -> Vec<u8> {
    let schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind, target| {
        format!(r#"<Relationships><Relationship Id="a" Type="{schema}/{kind}" Target="{target}"/></Relationships>"#)
    };
    let book = format!(
        r#"<workbook xmlns:r="{schema}"><sheets><sheet name="S" sheetId="1" state="{state}" r:id="a"/></sheets></workbook>"#
    );
    zip(&[
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml").as_bytes()),
        ("xl/workbook.xml", book.as_bytes()),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/sheet1.xml").as_bytes()),
        ("xl/sharedStrings.xml", format!("<sst><si><t>{text}</t></si></sst>").as_bytes()),
        (
            "xl/worksheets/sheet1.xml",
            br#"<worksheet><sheetData><row r="1"><c r="A1" t="s"><v>0</v></c></row></sheetData></worksheet>"#,
        ),
    ])
}

/// With each glyph placed by itself, inside a form.
pub fn pdf(text: &str, title: &str) -> Vec<u8> {
    let mut document = Document::with_version("1.5");
    let glyphs = text.bytes().map(|byte| format!("<{byte:02x}> Tj 6 0 Td ")).collect::<Vec<_>>().concat();
    let font = dictionary! {
        "Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Courier", "Encoding" => "WinAnsiEncoding",
    };
    let mut form = Stream::new(dictionary! {"Subtype" => "Form"}, format!("BT /F 10 Tf {glyphs} ET").into());
    form.compress().unwrap();
    let resources =
        dictionary! {"Font" => dictionary! {"F" => font}, "XObject" => dictionary! {"X" => document.add_object(form)}};
    let (pages, content) = (document.new_object_id(), document.add_object(Stream::new(dictionary! {}, "/X Do".into())));
    let page = document
        .add_object(dictionary! {"Type" => "Page", "Parent" => pages, "Contents" => content, "Resources" => resources});
    document.set_object(pages, dictionary! {"Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1});
    let root = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => pages});
    let info = document.add_object(dictionary! {"Title" => Object::string_literal(title)});
    document.trailer.extend(&dictionary! {"Root" => root, "Info" => info});
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}

/// With a ticked box, and an answer typed onto the page.
fn filled_pdf() -> Vec<u8> {
    let (mut document, mut bytes) = (Document::load_mem(&pdf("", "")).unwrap(), Vec::new());
    document.add_object(dictionary! {"FT" => "Btn", "T" => Object::string_literal("SSO"), "V" => "Yes"});
    document.add_object(dictionary! {"Subtype" => "FreeText", "Contents" => Object::string_literal("Ten days")});
    document.save_to(&mut bytes).unwrap();
    bytes
}

/// With `text` in a compressed RTF body, which opens with a reference to the preset dictionary.
pub fn winmail(text: &str) -> Vec<u8> {
    let literals = format!(" {text}}}");
    let end = u16::try_from((207 + 6 + literals.len()) << 4).unwrap();
    let mut tokens = vec![vec![0, 4]];
    tokens.extend(literals.bytes().map(|byte| vec![byte]).chain([end.to_be_bytes().to_vec()]));
    let mut rtf = b"\0\0\0\0\0\0\0\0LZFu\0\0\0\0".to_vec();
    for eight in tokens.chunks(8) {
        rtf.push(eight.iter().rev().fold(0, |control, token| control << 1 | u8::from(token.len() == 2)));
        rtf.extend(eight.concat());
    }
    rtf.resize(rtf.len().next_multiple_of(4), 0);
    let sized = |bytes: &[u8]| [&u32::try_from(bytes.len()).unwrap().to_le_bytes(), bytes].concat();
    let properties = [b"\x01\0\0\0\x02\x01\x09\x10\x01\0\0\0", &sized(&rtf)[..]].concat();
    [b"\x78\x9f\x3e\x22\0\0\x01\x03\x90\x06\0", &sized(&properties)[..], b"\0\0"].concat()
}

pub fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub fn with_file(filename: &str, bytes: &[u8]) -> Value {
    let mut draft = draft();
    draft["attachments"] = json!([{"filename": filename, "content_type": "application/octet-stream", "content_base64": BASE64.encode(bytes)}]);
    draft
}

const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0";

fn nested(depth: usize) -> Vec<u8> {
    (0..depth).fold(ssn().into_bytes(), |inner, _| zip(&[("inner", &inner)]))
}

fn encrypted_zip() -> Vec<u8> {
    let mut bytes = zip(&[("notes.txt", b"hello")]);
    let directory = memchr::memmem::find(&bytes, b"PK\x01\x02").unwrap();
    bytes[6] |= 1;
    bytes[directory + 8] |= 1;
    bytes
}

#[test]
fn what_cannot_be_read_is_held_and_so_is_a_data_export() {
    let (unreadable, export) = ("unreadable_attachment hold attachments[0] 1", "data_export hold attachments[0] 1");
    let illustrated = zip(&[("word/document.xml", b"<p><t>Hello</t></p>"), ("word/media/1.png", PICTURE)]);
    let cases = [
        ("picture.txt", PICTURE.to_vec(), unreadable),
        ("locked.zip", encrypted_zip(), unreadable),
        ("mixed.zip", zip(&[("notes.txt", b"hello"), ("scan", PICTURE)]), unreadable),
        ("cut.pdf", pdf("Hello", "")[..200].to_vec(), unreadable),
        ("blank.pdf", pdf("", ""), unreadable),
        ("program", b"\x7fELF\x02\x01\x01\0\x03\x04".to_vec(), unreadable),
        ("unmarked.txt", utf16("Hello"), unreadable),
        ("latin.txt", b"Gr\xf6\xdfe".to_vec(), unreadable),
        ("latin.eml", b"Subject: Size\r\n\r\nGr\xf6\xdfe".to_vec(), unreadable),
        ("six.zip", nested(6), unreadable),
        ("five.zip", nested(5), "ssn block attachments[0] 1"),
        ("logo.docx", illustrated, "embedded_image flag attachments[0] 1"),
        ("list.csv", b"name\nsales\n".to_vec(), export),
        ("list.txt", b"name,city\nsales,Oslo\nbilling,Bern\n".to_vec(), export),
        ("list.zip", zip(&[("list.bin", &xlsx("visible", "Oslo"))]), export),
        ("long.txt", b"Hello.\n".repeat(150_000), export),
        ("letter.txt", b"Hello, you\nThanks, all\nBye, now\n".to_vec(), ""),
    ];
    let mails: Vec<_> = cases.iter().map(|(name, bytes, _)| mail(&with_file(name, bytes))).collect();
    for ((name, _, expected), line) in cases.iter().zip(scan(&Site::new(""), &mails)) {
        assert_eq!(summary(&line), *expected, "{name}");
    }
}

#[test]
fn an_agent_gets_the_shown_text_of_an_attachment_or_the_reason_why_not() {
    let world = World::start();
    let session = world.open();
    for (bytes, status, text) in [
        (pdf("Ten seats cost 490.", "Unseen"), "ok", "Ten seats cost 490."),
        (docx("word/document.xml", "Größe: 10"), "ok", "Größe: 10"),
        (filled_pdf(), "ok", "SSO: Yes\nTen days"),
        (
            zip(&[("word/document.xml", b"<p><Choice><t>Ten</t></Choice><Fallback><t>Ten</t></Fallback></p>")]),
            "ok",
            "Ten",
        ),
        (xlsx("visible", "Seats"), "ok", "[sheet: S ]\nSeats"),
        (winmail("Yes, we do."), "ok", "Yes, we do."),
        (utf16("\u{feff}Größe"), "ok", "Größe"),
        (xlsx("hidden", "Unseen"), "no_text", ""),
        (PICTURE.to_vec(), "no_text", ""),
        (encrypted_zip(), "encrypted", ""),
        (nested(6), "too_large", ""),
        (b"\x7fELF\x02\x01\x01\0\x03\x04".to_vec(), "unsupported", ""),
    ] {
        let mail = world.vendor.mail(&session.address, &BASE64.encode(bytes));
        let mail = mail.with("Content-Type", "application/octet-stream").with("Content-Transfer-Encoding", "base64");
        assert!(world.deliver_signed(&world.vendor, &session.address, &mail).starts_with("250"));
        let job = world.agent.claim();
        let path = format!("/v1/messages/{}/attachments/0/text", job["message"]["id"].as_str().unwrap());
        let answer = world.agent.get(&path).expect(200).json;
        assert_eq!((answer["status"].as_str().unwrap(), answer["text"].as_str().unwrap_or("").trim()), (status, text));
        world.agent.ack(&job);
    }
}

#[test]
fn a_text_attachment_is_read_in_its_charset_and_downloaded_as_it_was_sent() {
    let world = World::start();
    let session = world.open();
    for (media_type, bytes, text, flags) in [
        ("text/csv; charset=ISO-8859-1", b"Gr\xf6\xdfe".to_vec(), "Größe", json!([])),
        ("text/csv; charset=ISO-8859-1", "\u{feff}Größe".into(), "Größe", json!([])),
        ("text/csv", b"Gr\xf6\xdfe".to_vec(), "Gr\u{fffd}\u{fffd}e", json!(["unreadable"])),
        ("application/zip; charset=utf-8", xlsx("visible", "Seats"), "[sheet: S ]\nSeats", json!([])),
    ] {
        let mail = world.vendor.mail(&session.address, &BASE64.encode(&bytes)).with("Content-Type", media_type);
        let mail = mail.with("Content-Disposition", "attachment").with("Content-Transfer-Encoding", "base64");
        assert!(world.deliver_signed(&world.vendor, &session.address, &mail).starts_with("250"));
        let job = world.agent.claim();
        let path = format!("/v1/messages/{}/attachments/0", job["message"]["id"].as_str().unwrap());
        let answer = world.agent.get(&format!("{path}/text")).expect(200).json;
        assert_eq!((answer["text"].as_str().unwrap().trim(), &answer["flags"]), (text, &flags));
        assert_eq!(world.agent.get(&path).expect(200).headers["content-length"], bytes.len().to_string());
        world.agent.ack(&job);
    }
}

#[test]
fn scan_reads_mboxes_maildirs_and_bare_files_and_exits_1_on_a_finding() {
    let site = Site::new("");
    let (clean, leaky) =
        ("Subject: a\n\nFrom here on, all is well.\n".to_owned(), format!("Subject: b\n\n{}\n", ssn()));
    let separator = "From sales@vendor.example Thu Jan  1 00:00:00 2026\n";
    site.write("box", format!("{separator}{clean}\n{separator}{leaky}").as_bytes());
    std::fs::create_dir_all(site.path("Maildir/cur")).unwrap();
    site.write("Maildir/cur/1:2,S", clean.as_bytes());
    site.write("Maildir/index", leaky.as_bytes());
    site.write("notes", format!("Number: {}", ssn()).as_bytes());

    assert_eq!(site.cli(&["scan", "Maildir"]), "1 scanned, 0 with findings");
    let output = site.run(&["scan", "box", "missing", "notes"]);
    let expected =
        "block   box#2: ssn in text (1)\nblock   notes: ssn in attachments[0] (1)\n3 scanned, 2 with findings\n";
    assert_eq!((output.status.code(), crate::harness::text(&output.stdout).as_str()), (Some(1), expected));
    assert!(crate::harness::text(&output.stderr).contains("cannot scan missing"));
}
