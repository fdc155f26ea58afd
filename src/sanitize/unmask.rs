//! Takes off one layer of disguise: entities, percent and backslash escapes, and look-alike or invisible characters.

use std::ops::Range;

use html_escape::NAMED_ENTITIES;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::{detect::position, view::View};
use crate::content::is_invisible;

pub struct Unmasked {
    pub view: View,
    /// The stretches of the source around escapes, which may have been meant as written.
    pub doubtful: Vec<Range<usize>>,
}

/// `None` if the text wears no disguise.
#[expect(clippy::needless_bitwise_bool, reason = "without branches, the search is vectorised")]
pub fn unmask(text: &str) -> Option<Unmasked> {
    let bytes = text.as_bytes();
    let mut unmasked = Unmasked { view: View::default(), doubtful: Vec::new() };
    let (mut at, mut copied) = (0, 0);
    let mut plain = String::new();
    let is_control = |byte: u8| (byte < b'\t') | ((byte > b'\r') & (byte < b' '));
    let may_disguise = |byte: u8| (byte >= 0x7f) | (byte == b'%') | (byte == b'&') | (byte == b'\\') | is_control(byte);
    while let Some(skipped) = position(&bytes[at..], may_disguise) {
        let start = at + skipped;
        let rest = &text[start..];
        let first = rest.chars().next()?;
        let escape = match first {
            '%' => percent(rest),
            '&' => entity(rest),
            '\\' => backslash(rest),
            _ => None,
        };
        let (character, length) = escape.unwrap_or((first, first.len_utf8()));
        at = start + length;
        let is_in_ascii_word = bytes[..start].last().into_iter().chain(bytes.get(at)).any(u8::is_ascii_alphanumeric);
        plain.clear();
        if !fold(character, is_in_ascii_word, &mut plain) {
            if escape.is_none() {
                continue;
            }
            plain.push(character);
        }
        unmasked.view.copy(text, copied..start);
        unmasked.view.replace(start..at, &plain);
        copied = at;
        if matches!(first, '%' | '\\') || plain.is_empty() || plain.starts_with(char::is_alphanumeric) {
            let around = start.saturating_sub(64)..text.len().min(at + 32);
            match unmasked.doubtful.last_mut() {
                Some(last) if last.end >= around.start => last.end = around.end,
                _ => unmasked.doubtful.push(around),
            }
        }
    }
    (copied > 0).then(|| {
        unmasked.view.copy(text, copied..text.len());
        unmasked
    })
}

fn hex(digits: &str) -> Option<u32> {
    digits.chars().try_fold(0, |number, digit| Some(number * 16 + digit.to_digit(16)?))
}

/// One character of UTF-8, as RFC 3986 section 2.1 escapes it.
fn percent(text: &str) -> Option<(char, usize)> {
    let mut bytes = [0; 4];
    for index in 0..4 {
        bytes[index] = u8::try_from(hex(text.get(3 * index..3 * index + 3)?.strip_prefix('%')?)?).ok()?;
        if let Ok(decoded) = std::str::from_utf8(&bytes[..=index]) {
            return Some((decoded.chars().next()?, 3 * index + 3));
        }
    }
    None
}

/// Browsers need no semicolon after a number, and take any count of leading zeros.
fn entity(text: &str) -> Option<(char, usize)> {
    let (character, length) = if let Some(number) = text.strip_prefix("&#") {
        let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |digits| (digits, 16));
        let count = digits.chars().take_while(|digit| digit.is_digit(radix)).count();
        let code = match u32::from_str_radix(&digits[..count], radix).ok()? {
            150 | 151 => 0x2013, // HTML reads these as Windows-1252 dashes.
            code => code,
        };
        (char::from_u32(code)?, text.len() - digits.len() + count)
    } else {
        let count = text[1..].bytes().take(32).take_while(u8::is_ascii_alphanumeric).count();
        let name = text[1..][count..].starts_with(';').then(|| &text.as_bytes()[1..=count])?;
        let index = NAMED_ENTITIES.binary_search_by_key(&name, |(name, _)| name).ok()?;
        (NAMED_ENTITIES[index].1.chars().next()?, 1 + count)
    };
    Some((character, length + usize::from(text[length..].starts_with(';'))))
}

/// The escapes of JSON and of most programming languages.
fn backslash(text: &str) -> Option<(char, usize)> {
    match *text.as_bytes().get(1)? {
        b'n' | b'r' => Some(('\n', 2)),
        b't' => Some(('\t', 2)),
        byte @ (b'"' | b'/') => Some((char::from(byte), 2)),
        b'u' => Some((char::from_u32(hex(text.get(2..6)?)?)?, 6)),
        b'x' => Some((char::from_u32(hex(text.get(2..4)?)?)?, 4)),
        _ => None,
    }
}

/// The zero of each script's digits that compatibility forms leave alone.
const ZEROS: [u32; 14] =
    [0x660, 0x6f0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xe50, 0xed0, 0x1040];

/// Writes the ASCII that a reader takes `character` for, which may be nothing. False if it stands for itself.
fn fold(character: char, is_in_ascii_word: bool, plain: &mut String) -> bool {
    match character {
        '\t'..='\r' | ' '..='~' => return false,
        '\u{2028}' | '\u{2029}' | '\u{85}' => plain.push('\n'),
        // Tag characters spell ASCII that no reader sees.
        '\u{e0020}'..='\u{e007e}' => plain.extend(char::from_u32(u32::from(character) - 0xe0000)),
        _ if is_invisible(character) || character == '\u{20e3}' => {}
        '\u{2010}'..='\u{2013}' | '\u{2043}' | '\u{2212}' | '\u{fe58}' => plain.push('-'),
        '\u{2014}' | '\u{2015}' => plain.push_str("--"),
        '‘' | '’' => plain.push('\''),
        '“' | '”' | '„' => plain.push('"'),
        '。' | '·' if is_in_ascii_word => plain.push('.'),
        // Accented Latin and the bulk of Chinese, Japanese and Korean are never a disguise.
        '\u{c0}'..='\u{24f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7ff}' | '™' | '²' | '³' | '¹' => {
            return false;
        }
        '\u{370}'..='\u{52f}' => {
            if is_in_ascii_word {
                plain.extend(unicode_security::skeleton(character.encode_utf8(&mut [0; 4])));
            }
            return keep_ascii(plain);
        }
        _ if is_in_ascii_word && is_combining_mark(character) => {}
        _ => {
            let digit = ZEROS.iter().find_map(|zero| char::from_digit(u32::from(character).checked_sub(*zero)?, 10));
            plain.extend(digit.unwrap_or(character).nfkc());
            return keep_ascii(plain);
        }
    }
    true
}

fn keep_ascii(plain: &mut String) -> bool {
    if !plain.is_ascii() {
        plain.clear();
    }
    !plain.is_empty()
}
