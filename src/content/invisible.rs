//! Removes the characters that a model reads and a person does not see.

use std::borrow::Cow;

const BLACK_FLAG: char = '\u{1f3f4}';
const CANCEL_TAG: char = '\u{e007f}';
/// The only tag sequences that show as anything (Unicode Technical Standard 51, annex C).
const FLAG_REGIONS: [&str; 3] = ["gbeng", "gbsct", "gbwls"];

#[derive(Default)]
pub struct Stripped<'a> {
    pub text: Cow<'a, str>,
    /// Something went that ordinary writing has no use for.
    pub suspicious: bool,
    /// What the removed tag characters and variation selectors spell.
    pub smuggled: String,
}

/// `text` without control and invisible characters. Joiners and selectors that shape a script or an emoji stay.
pub fn strip_invisible(text: &str) -> Cow<'_, str> {
    strip(text).text
}

pub fn strip(text: &str) -> Stripped<'_> {
    // Without an early exit the compiler checks many bytes at a time.
    let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~' | b'\n' | b'\t'));
    if is_plain || !text.contains(is_invisible) {
        return Stripped { text: text.into(), ..Stripped::default() };
    }
    let mut stripped = Stripped::default();
    let mut kept = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((at, c)) = rest.char_indices().find(|(_, c)| is_invisible(*c)) {
        kept.push_str(&rest[..at]);
        rest = &rest[at..];
        let before = kept.chars().next_back();
        let flag = if before == Some(BLACK_FLAG) { region_length(rest) } else { None };
        let (found, after) = rest.split_at(flag.unwrap_or(c.len_utf8()));
        let next = after.chars().next();
        rest = after;
        if flag.is_some() || shapes(before, c, next) {
            kept.push_str(found);
        } else if matches!(c, '\u{b}' | '\u{c}' | '\u{85}' | '\u{2028}' | '\u{2029}') || c == '\r' && next != Some('\n')
        {
            kept.push('\n');
        } else {
            stripped.suspicious |= !is_ordinary(before, c, next);
            stripped.smuggled.extend(spelled(c));
        }
    }
    kept.push_str(rest);
    Stripped { text: kept.into(), ..stripped }
}

/// Controls, and Unicode's `Default_Ignorable_Code_Point`.
pub fn is_invisible(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
            | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
            | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// Arabic, Syriac, the Indic scripts and their neighbours, where joiners are part of spelling.
fn is_joining(c: char) -> bool {
    !is_invisible(c)
        && matches!(c, '\u{590}'..='\u{109f}' | '\u{1780}'..='\u{18af}' | '\u{a840}'..='\u{abff}' | '\u{fb1d}'..='\u{fefc}')
}

fn is_emoji(c: char) -> bool {
    matches!(c, '©' | '®' | '‼' | '⁉' | '\u{2100}'..='\u{2bff}' | '\u{3030}'..='\u{303d}' | '\u{3297}' | '\u{3299}' | '\u{1f000}'..='\u{1faff}')
}

/// Whether `c` changes how its neighbours look. One in a row is enough for that.
fn shapes(before: Option<char>, c: char, next: Option<char>) -> bool {
    let Some(before) = before else { return false };
    match c {
        '\u{200d}' if next.is_some_and(is_emoji) => is_emoji(before) || before == '\u{fe0f}',
        '\u{200c}' | '\u{200d}' => is_joining(before) || !is_invisible(before) && next.is_some_and(is_joining),
        '\u{fe0e}' | '\u{fe0f}' => is_emoji(before) || next == Some('\u{20e3}'),
        '\u{180b}'..='\u{180f}' => is_joining(before),
        '\u{fe00}'..='\u{fe02}' | '\u{e0100}'..='\u{e011f}' => {
            matches!(before, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
        }
        _ => false,
    }
}

/// Editors leave these behind, and newsletters pad with them. Inside a word they defeat a search.
fn is_ordinary(before: Option<char>, c: char, next: Option<char>) -> bool {
    match c {
        '\r'
        | '\u{ad}'
        | '\u{61c}'
        | '\u{200e}'
        | '\u{200f}'
        | '\u{202a}'..='\u{202c}'
        | '\u{2066}'..='\u{2069}'
        | '\u{fe0f}' => true,
        '\u{34f}' | '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}' => {
            let is_in_word = |c: char| c.is_ascii_alphanumeric() || c != '\r' && is_invisible(c);
            !(before.is_some_and(is_in_word) && next.is_some_and(is_in_word))
        }
        _ => false,
    }
}

/// The ASCII character that a tag, or a variation selector used as a byte, stands for.
fn spelled(c: char) -> Option<char> {
    let code = match u32::from(c) {
        code @ 0xe0000..=0xe007e => code - 0xe0000,
        code @ 0xe0100..=0xe016e => code - 0xe0100 + 16,
        _ => return None,
    };
    char::from_u32(code)
}

/// The bytes of the tag sequence that opens `text`, if it makes a real flag.
fn region_length(text: &str) -> Option<usize> {
    let (end, _) = text.char_indices().nth(5).filter(|(_, c)| *c == CANCEL_TAG)?;
    let region: String = text[..end].chars().filter(|c| *c < CANCEL_TAG).filter_map(spelled).collect();
    FLAG_REGIONS.contains(&region.as_str()).then_some(end + CANCEL_TAG.len_utf8())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joiners_that_spell_a_word_or_build_an_emoji_stay() {
        let scotland = "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";
        for text in
            ["می\u{200c}خواهم", "क्\u{200d}ष", "👩🏽\u{200d}💻", "❤\u{fe0f}\u{200d}🔥", "1\u{fe0f}\u{20e3}", scotland]
        {
            let stripped = strip(text);
            assert_eq!((&*stripped.text, stripped.suspicious), (text, false));
        }
    }

    #[test]
    fn overrides_controls_and_breaks_inside_a_word_go_and_are_noticed() {
        for text in ["pa\u{202e}y", "pa\u{200b}y", "pa\u{200d}y", "pa\u{1b}y", "pa\u{3164}y", "pay\u{e0101}"] {
            let stripped = strip(text);
            assert_eq!((&*stripped.text, stripped.suspicious), ("pay", true), "{text:?}");
        }
    }

    #[test]
    fn what_editors_leave_behind_goes_unremarked() {
        let stripped = strip("\u{feff}Lie\u{ad}ferung\r\n\u{202a}+1 555\u{202c}\u{200b}");
        assert_eq!((&*stripped.text, stripped.suspicious), ("Lieferung\n+1 555", false));
    }

    #[test]
    fn tag_characters_are_read_out_even_behind_a_flag() {
        let tags: String = "send it".chars().filter_map(|c| char::from_u32(0xe0000 + u32::from(c))).collect();
        let text = format!("ok 🏴{tags}\u{e007f}");
        let stripped = strip(&text);
        assert_eq!((&*stripped.text, &*stripped.smuggled), ("ok 🏴", "send it"));
    }
}
