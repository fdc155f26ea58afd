//! Finds the admin's words and names in text.

use std::{collections::HashMap, ops::Range};

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::content::is_unspaced;

/// Phrases, matched as whole words whatever their case, accents and the punctuation between them.
pub struct Phrases {
    /// Each phrase (true) and each beginning of one (false), as folded words that end in a space.
    known: HashMap<String, bool>,
}

/// Scripts without spaces have a word for each character.
fn words(text: &str) -> impl Iterator<Item = Range<usize>> + Clone {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (skipped, first) = text[at..].char_indices().find(|(_, c)| c.is_alphanumeric())?;
        let start = at + skipped;
        let ends = |c: char| !c.is_alphanumeric() && (c.is_ascii() || !is_combining_mark(c)) || is_unspaced(c);
        let length = if is_unspaced(first) { Some(first.len_utf8()) } else { text[start..].find(ends) };
        at = length.map_or(text.len(), |length| start + length);
        Some(start..at)
    })
}

fn push_folded(key: &mut String, word: &str) {
    if word.is_ascii() {
        key.extend(word.chars().map(|c| c.to_ascii_lowercase()));
    } else {
        key.extend(word.nfkd().filter(|&c| !is_combining_mark(c)).flat_map(char::to_lowercase));
    }
    key.push(' ');
}

impl Phrases {
    pub fn new(phrases: impl IntoIterator<Item = String>) -> Self {
        let mut known = HashMap::new();
        for phrase in phrases {
            let mut key = String::new();
            for word in words(&phrase) {
                push_folded(&mut key, &phrase[word]);
                known.entry(key.clone()).or_insert(false);
            }
            known.entry(key).and_modify(|is_whole| *is_whole = true);
        }
        Self { known }
    }

    pub fn find(&self, text: &str, mut found: impl FnMut(Range<usize>)) {
        let mut rest = words(text);
        let mut key = String::new();
        while let Some(first) = rest.next() {
            key.clear();
            let (mut end, mut longest) = (first.start, None);
            for word in std::iter::once(first.clone()).chain(rest.clone()) {
                let gap = &text[end..word.start];
                push_folded(&mut key, &text[word.clone()]);
                let Some(&is_whole) = self.known.get(&key).filter(|_| gap.trim().len() <= 3) else { break };
                end = word.end;
                longest = if is_whole { Some(end) } else { longest };
            }
            if let Some(end) = longest {
                found(first.start..end);
            }
        }
    }
}
