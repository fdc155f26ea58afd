//! Splits text into the words by which two renderings of it are compared.

use std::collections::HashSet;

/// Words are hashes already, so a quick hasher will do, as long as its seed is secret.
pub type Hasher = foldhash::fast::RandomState;
pub type WordSet = HashSet<u64, Hasher>;

/// A tick, a filled box, a currency's sign, the `~` around struck-out text, and a character of a script without spaces.
fn stands_alone(c: char) -> bool {
    matches!(c, '~' | '$' | '€' | '£' | '¥' | '√' | '■' | '●' | '◉' | '\u{2600}'..='\u{27bf}' | '\u{1f000}'..)
        || is_unspaced(c)
}

/// Thai, Lao, Japanese and Chinese put no spaces between words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}')
}

/// A hash of each word in lower case. Punctuation and bullets differ between renderings, so they are left out.
pub fn hashes(text: &str) -> impl Iterator<Item = u64> {
    let mut chars = text.chars();
    std::iter::from_fn(move || {
        let first = chars.find(|c| c.is_alphanumeric() || stands_alone(*c))?;
        let mut hash = mix(0xcbf2_9ce4_8422_2325, first);
        if !stands_alone(first) {
            let goes_on =
                |c: &char| c.is_ascii_alphanumeric() || !c.is_ascii() && c.is_alphanumeric() && !stands_alone(*c);
            while let Some(c) = chars.clone().next().filter(goes_on) {
                hash = mix(hash, c);
                chars.next();
            }
        }
        Some(hash)
    })
}

/// FNV-1a. A collision can only make a word of the sender's own mail look old.
fn mix(hash: u64, c: char) -> u64 {
    let lower = if c.is_ascii() { c.to_ascii_lowercase() } else { c.to_lowercase().next().unwrap_or(c) };
    (hash ^ u64::from(lower)).wrapping_mul(0x0100_0000_01b3)
}

/// The length of the run that opens `text`, of bytes that `are_wanted` and spaces that follow no space.
#[expect(clippy::needless_bitwise_bool, reason = "without branches, the search is vectorised")]
pub fn single_spaced(text: &str, are_wanted: impl Fn(u8) -> bool) -> usize {
    let bytes = text.as_bytes();
    let fits = |before: u8, byte: u8| are_wanted(byte) | ((byte == b' ') & (before != b' '));
    let Some(after_first) = bytes.get(1..).filter(|_| fits(0, bytes[0])) else { return 0 };
    // Without an early exit the compiler checks a whole block at a time.
    let blocks = bytes.as_chunks::<16>().0.iter().zip(after_first.as_chunks::<16>().0);
    let all_fit =
        |(before, own): &(&[u8; 16], &[u8; 16])| (0..16).fold(true, |all, at| all & fits(before[at], own[at]));
    let checked = 16 * blocks.take_while(all_fit).count();
    1 + checked + bytes[checked..].array_windows().take_while(|[before, byte]| fits(*before, *byte)).count()
}

/// Whether `text` holds one of the `|`-separated `phrases`.
pub fn mentions(text: &str, phrases: &str) -> bool {
    phrases.split('|').any(|phrase| text.contains(phrase))
}

/// The same, but not as a piece of a longer Latin word.
pub fn mentions_whole(text: &str, phrases: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphabetic();
    let mut found = phrases.split('|').flat_map(|phrase| text.match_indices(phrase));
    found.any(|(at, phrase)| !text[..at].ends_with(is_letter) && !text[at + phrase.len()..].starts_with(is_letter))
}

/// Whether `text` is one of the `|`-separated `phrases`.
pub fn is_one_of(text: &str, phrases: &str) -> bool {
    phrases.split('|').any(|phrase| phrase == text)
}
