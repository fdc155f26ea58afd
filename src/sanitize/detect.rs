//! Runs the table of rules over text that wears no disguise: one pass for anchors, and one for digits.

use std::{
    ops::Range,
    sync::{LazyLock, OnceLock},
};

use regex::bytes::{Regex, RegexBuilder};

use super::{
    numbers::Number,
    rules::{self, Kind, RULES, RuleId, Shape, Start},
    secrets::Seen,
};
use crate::content::Search;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hit {
    pub rule: RuleId,
    pub range: Range<usize>,
    /// The value without its disguise, if it may be a vendor's own reference.
    pub reference: Option<Box<str>>,
}

impl Hit {
    pub fn new(rule: RuleId, range: Range<usize>) -> Self {
        Self { rule, range, reference: None }
    }

    fn with_value(rule: RuleId, range: Range<usize>, text: &str, is_certain: bool) -> Self {
        let may_be_quoted = !is_certain && matches!(rules::kind(rule), Kind::Reference | Kind::Generic);
        Self { rule, reference: text.get(range.clone()).filter(|_| may_be_quoted).map(Box::from), range }
    }
}

struct Pattern {
    rule: RuleId,
    shape: &'static Shape,
    /// Most mail needs few patterns, so each is compiled when its anchor is first seen.
    regex: OnceLock<Regex>,
}

struct Table {
    anchors: Search,
    pattern_of_anchor: Vec<usize>,
    patterns: Vec<Pattern>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let shapes = RULES.iter().enumerate().flat_map(|(id, rule)| rule.shapes.iter().map(move |shape| (id, shape)));
    let patterns: Vec<_> = shapes.map(|(rule, shape)| Pattern { rule, shape, regex: OnceLock::new() }).collect();
    let (anchors, pattern_of_anchor): (Vec<_>, Vec<_>) = (patterns.iter().enumerate())
        .flat_map(|(index, pattern)| pattern.shape.anchors.split('|').map(move |anchor| (anchor, index)))
        .unzip();
    Table { anchors: Search::new(anchors), pattern_of_anchor, patterns }
});

impl Pattern {
    fn regex(&self) -> &Regex {
        self.regex.get_or_init(|| {
            let anchored = format!(r"\A(?:{})", self.shape.pattern);
            RegexBuilder::new(&anchored).unicode(false).build().expect("a test compiles every pattern")
        })
    }

    fn start(&self, text: &[u8], anchor: usize) -> Option<usize> {
        let word = text[..anchor].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric());
        match self.shape.start {
            Start::Anchor => Some(anchor),
            Start::Word => (word.take(1).count() == 0).then_some(anchor),
            Start::Before => Some(anchor - word.take(40).count()),
            Start::Token => {
                Some(anchor - text[..anchor].iter().rev().take(80).take_while(|byte| byte.is_ascii_graphic()).count())
            }
        }
    }

    /// `resume` is where this pattern may next start, so that no long run is read twice.
    fn find(&self, text: &str, anchor: usize, resume: &mut usize) -> Option<Hit> {
        let start = self.start(text.as_bytes(), anchor).filter(|start| start >= resume)?;
        let (regex, rest) = (self.regex(), &text.as_bytes()[start..]);
        let whole = regex.find(rest)?.range();
        let groups = (regex.captures_len() > 1).then(|| regex.captures(rest)).flatten();
        let group = groups.and_then(|groups| groups.iter().skip(1).flatten().next().map(|group| group.range()));
        let value = group.unwrap_or(whole.clone());
        let value = text.floor_char_boundary(start + value.start)..text.ceil_char_boundary(start + value.end);
        let seen = Seen {
            before: text.get(..start)?,
            lead: text.get(start..value.start)?,
            value: text.get(value.clone())?,
            after: text.get(value.end..)?,
        };
        let is_valid = (self.shape.is_valid)(&seen);
        // What was no secret may still end in the name of one, as in `password: password: …`.
        *resume = start + if is_valid { whole.end } else { whole.end.saturating_sub(32) };
        is_valid.then(|| Hit::with_value(self.rule, value, text, false))
    }
}

/// Finds what starts in `windows`, which are in order. All of `text` serves as context.
pub fn built_in(text: &str, windows: &[Range<usize>], hits: &mut Vec<Hit>) {
    let table = &*TABLE;
    let mut resume = vec![0; table.patterns.len()];
    for window in windows {
        for anchor in table.anchors.find(text, window.clone()) {
            let index = table.pattern_of_anchor[anchor.pattern()];
            hits.extend(table.patterns[index].find(text, anchor.start(), &mut resume[index]));
        }
        numbers(text, window.clone(), hits);
    }
}

fn numbers(text: &str, window: Range<usize>, hits: &mut Vec<Hit>) {
    let bytes = text.as_bytes();
    let mut at = window.start;
    while let Some(skipped) = bytes.get(at..window.end).and_then(|rest| position(rest, |byte| byte.is_ascii_digit())) {
        let start = at + skipped;
        let length = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        at = start + length;
        if length < 2 || bytes[..start].last().is_some_and(u8::is_ascii_digit) {
            continue;
        }
        for (rule, finder) in RULES.iter().map_while(|rule| rule.number).enumerate() {
            if let Some(Number { range, is_named }) = finder(text, start..start + length) {
                at = range.end;
                hits.push(Hit::with_value(rule, range, text, is_named));
                break;
            }
        }
    }
}

/// As `Iterator::position`, in blocks that the compiler turns into vector instructions.
pub fn position(bytes: &[u8], is_wanted: impl Fn(u8) -> bool) -> Option<usize> {
    let is_clear = |block: &&[u8; 16]| !block.iter().fold(false, |any, &byte| any | is_wanted(byte));
    let skipped = 16 * bytes.as_chunks::<16>().0.iter().take_while(is_clear).count();
    bytes[skipped..].iter().position(|&byte| is_wanted(byte)).map(|index| skipped + index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles_and_matches_no_empty_text() {
        for pattern in &TABLE.patterns {
            assert!(!pattern.regex().is_match(b""), "{}", pattern.shape.pattern);
        }
    }

    #[test]
    fn the_rules_for_numbers_come_first_in_the_table() {
        assert!(RULES.is_sorted_by_key(|rule| rule.number.is_none()));
    }
}
