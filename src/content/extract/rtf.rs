//! Rich Text Format, and the HTML that Outlook wraps in it (MS-OXRTFEX).

use encoding_rs::{Encoding, WINDOWS_1252};

use super::{Unreadable, reader::Reader};

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Body,
    Aside,
    /// Pictures and objects, as hexadecimal.
    Nowhere,
}

#[derive(Clone, Copy)]
struct Group {
    target: Target,
    is_hidden: bool,
    /// How many characters follow `\u` for readers that know no Unicode.
    fallback: usize,
}

struct Document {
    group: Group,
    encoding: &'static Encoding,
    /// Bytes in `encoding`, which may need those that follow them.
    pending: Vec<u8>,
    to_skip: usize,
    body: Vec<u16>,
    aside: Vec<u16>,
}

impl Document {
    fn byte(&mut self, byte: u8) {
        match self.to_skip.checked_sub(1) {
            Some(left) => self.to_skip = left,
            None => self.pending.push(byte),
        }
    }

    /// Writes what is pending, and then `unit`.
    fn flush(&mut self, unit: Option<u16>) {
        let text = self.encoding.decode_without_bom_handling(&self.pending).0;
        let units = text.encode_utf16().chain(unit);
        match self.group.target {
            Target::Body if !self.group.is_hidden => self.body.extend(units),
            Target::Body | Target::Aside => self.aside.extend(units),
            Target::Nowhere => {}
        }
        self.pending.clear();
    }

    fn control(&mut self, word: &[u8], number: Option<i32>, reader: &mut Reader) {
        let character = match word {
            b"par" | b"line" | b"row" | b"page" | b"sect" => Some(u16::from(b'\n')),
            b"tab" | b"cell" => Some(u16::from(b'\t')),
            b"endash" | b"emdash" => Some(u16::from(b'-')),
            b"lquote" | b"rquote" => Some(u16::from(b'\'')),
            b"ldblquote" | b"rdblquote" => Some(u16::from(b'"')),
            b"u" => number.and_then(|number| u16::try_from(number.rem_euclid(0x10000)).ok()),
            _ => None,
        };
        self.flush(character);
        match word {
            b"u" => self.to_skip = self.group.fallback,
            b"uc" => self.group.fallback = number.and_then(|number| number.try_into().ok()).unwrap_or(1),
            b"v" | b"deleted" | b"htmlrtf" => self.group.is_hidden = number != Some(0),
            b"ansicpg" => self.encoding = code_page(number.unwrap_or(0)),
            b"fonttbl" | b"colortbl" | b"stylesheet" | b"info" => self.group.target = Target::Aside,
            b"htmltag" => self.group = Group { target: Target::Body, is_hidden: false, ..self.group },
            b"themedata" | b"colorschememapping" | b"datastore" => self.group.target = Target::Nowhere,
            b"pict" => (self.group.target, reader.contents.has_pictures) = (Target::Nowhere, true),
            b"objdata" => {
                self.group.target = Target::Nowhere;
                reader.note(Err(Unreadable::Unsupported));
            }
            _ => {}
        }
    }
}

pub fn code_page(number: i32) -> &'static Encoding {
    number.try_into().ok().and_then(codepage::to_encoding_no_replacement).unwrap_or(WINDOWS_1252)
}

pub fn read(reader: &mut Reader, mut rest: &[u8]) {
    let group = Group { target: Target::Body, is_hidden: false, fallback: 1 };
    let mut document = Document {
        group,
        encoding: WINDOWS_1252,
        pending: Vec::new(),
        to_skip: 0,
        body: Vec::new(),
        aside: Vec::new(),
    };
    let (mut outer, mut is_html) = (Vec::new(), false);
    while let [byte, after @ ..] = rest {
        rest = after;
        match (byte, after) {
            (b'{', _) => {
                document.flush(None);
                outer.push(document.group);
            }
            (b'}', _) => {
                document.flush((document.group.target == Target::Aside).then_some(u16::from(b'\n')));
                document.group = outer.pop().unwrap_or(group);
            }
            (b'\r' | b'\n', _) => {}
            (b'\\', [b'\'', high, low, after @ ..]) => {
                document.byte(data_encoding::HEXLOWER_PERMISSIVE.decode(&[*high, *low]).map_or(b'?', |byte| byte[0]));
                rest = after;
            }
            (b'\\', [first, ..]) if first.is_ascii_alphabetic() => {
                let (word, after) = after.split_at(after.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
                let sign = usize::from(after.starts_with(b"-") && after.get(1).is_some_and(u8::is_ascii_digit));
                let (number, after) =
                    after.split_at(sign + after[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count());
                is_html |= word == b"fromhtml";
                document.control(word, str::from_utf8(number).ok().and_then(|number| number.parse().ok()), reader);
                rest = after.strip_prefix(b" ").unwrap_or(after);
            }
            (b'\\', [symbol, after @ ..]) => {
                match symbol {
                    b'*' if document.group.target == Target::Body => document.group.target = Target::Aside,
                    b'*' | b'-' => {}
                    b'~' => document.byte(b' '),
                    b'_' => document.byte(b'-'),
                    _ => document.byte(*symbol),
                }
                rest = after;
            }
            _ => document.byte(*byte),
        }
    }
    document.flush(None);
    reader.add(String::from_utf16_lossy(&document.body), is_html, true);
    reader.aside(String::from_utf16_lossy(&document.aside));
}
