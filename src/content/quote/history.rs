//! Finds which quoted lines really are in the session's earlier mail.
//!
//! Quoting rewraps lines, so words are compared, and in order: "Yes" is somewhere in most questionnaires, but not
//! between the two questions where the vendor typed it.

use std::{collections::HashMap, sync::Arc};

use super::Line;
use crate::content::words::{self, Hasher};

/// Past this many words, earlier mail is not searched, and its quotes stay.
const WORDS: usize = 500_000;
/// Places tried for one line, and words compared at each to choose between them.
const CANDIDATES: usize = 16;
const LOOKAHEAD: usize = 64;
/// A line of this many words is not repeated by chance.
const DISTINCT: usize = 4;
/// The most words that a greeting has.
const GREETING: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    Nowhere,
    /// Greetings, signatures and disclaimers are also found under the heading of mail that is new.
    Somewhere,
    /// At the first words of a message after its greeting, so it is that message that is quoted.
    AtOpening,
}

pub struct History {
    words: Vec<u64>,
    /// Whether a line starts at each word, and at the end.
    starts_line: Vec<bool>,
    /// The places of the words that a `--` line stands before, in order.
    signatures: Vec<usize>,
    /// The place in each message of the word after the longest greeting, in order.
    openings: Vec<usize>,
    /// The last place of each pair of words, and of each word that starts a line, paired with 0.
    last: HashMap<(u64, u64), usize, Hasher>,
    /// For each place, the previous one of the same pair and of the same line start.
    earlier: Vec<[Option<u32>; 2]>,
}

/// The words of a line, without the `<mailto:…>` and `<https://…>` that quoting adds after a link's label.
fn line_words(text: &str) -> impl Iterator<Item = u64> {
    text.split('<').flat_map(|piece| {
        let is_target = ["mailto:", "http", "tel:"].iter().any(|scheme| piece.starts_with(scheme));
        words::hashes(
            piece
                .split_once('>')
                .filter(|(target, _)| is_target && !target.contains(' '))
                .map_or(piece, |(_, rest)| rest),
        )
    })
}

impl History {
    /// `None` if nothing is known.
    pub fn new(texts: &[Arc<str>]) -> Option<Self> {
        let (mut words, mut starts_line, mut signatures, mut openings) = (vec![], vec![], vec![], vec![]);
        for text in texts {
            let first = words.len();
            for line in text.lines() {
                let start = words.len();
                if line.trim_matches(['>', ' ']) == "--" && signatures.last() != Some(&start) {
                    signatures.push(start);
                }
                words.extend(line_words(line).take(WORDS - start));
                starts_line.extend((start..words.len()).map(|at| at == start));
            }
            openings.extend((first..words.len()).take(GREETING + 1).next_back());
        }
        starts_line.push(true);
        let mut last = HashMap::with_capacity_and_hasher(words.len(), Hasher::default());
        let mut earlier = Vec::with_capacity(words.len());
        for (at, word) in words.iter().enumerate() {
            let seconds = [words.get(at + 1).copied(), starts_line[at].then_some(0)];
            earlier.push(seconds.map(|second| u32::try_from(last.insert((*word, second?), at)?).ok()));
        }
        (!texts.is_empty()).then_some(Self { words, starts_line, signatures, openings, last, earlier })
    }

    /// For each of `lines`, where it is found. Only those that `is_quoted` are looked for.
    pub(super) fn recognise(&self, lines: &[Line], is_quoted: &[bool]) -> Vec<Found> {
        let mut quote = Vec::new();
        let mut spans = Vec::with_capacity(lines.len());
        for (line, is_quoted) in lines.iter().zip(is_quoted) {
            let start = quote.len();
            if *is_quoted && start < 2 * WORDS {
                quote.extend(line_words(line.text).take(WORDS));
            }
            spans.push(start..quote.len());
        }
        let mut cursor = None;
        let mut found = vec![Found::Nowhere; lines.len()];
        for (index, span) in spans.iter().enumerate().filter(|(index, _)| is_quoted[*index]) {
            if span.is_empty() {
                // A rule is old, and so is `--` where it stood before; a lone dash or question mark may be an answer.
                let text = lines[index].text;
                if text.chars().nth(2).is_some() && line_words(text).next().is_none()
                    || text == "--" && cursor.is_some_and(|at| self.signatures.binary_search(&at).is_ok())
                {
                    found[index] = Found::Somewhere;
                }
                continue;
            }
            let opens_quote = index == 0 || !is_quoted[index - 1];
            let next_length = spans[index + 1..].iter().take(4).map(ExactSizeIterator::len).find(|length| *length > 0);
            if let Some(at) = self.place(&quote[span.start..], span.len(), next_length, cursor, opens_quote) {
                cursor = Some(at + span.len());
                let opening = self.openings.get(self.openings.partition_point(|opening| *opening < at));
                let is_opening = opening.is_some_and(|opening| *opening < at + span.len());
                found[index] = if is_opening { Found::AtOpening } else { Found::Somewhere };
            }
        }
        found
    }

    /// Where the line that is the first `length` words of `quote` stands in the history.
    fn place(
        &self,
        quote: &[u64],
        length: usize,
        next: Option<usize>,
        cursor: Option<usize>,
        opens: bool,
    ) -> Option<usize> {
        let run = |at: usize, words: &[u64]| {
            self.words[at..].iter().zip(words).take(length + LOOKAHEAD).take_while(|(old, own)| old == own).count()
        };
        // A line that stops short and is not carried on was edited, as when "Yes / No" loses its "No".
        let is_carried_on = |at: usize| next.is_some_and(|next| run(at, quote) >= length + next.min(DISTINCT));
        let fits = |at: usize| run(at, quote) >= length && (self.starts_line[at + length] || is_carried_on(at));
        if let Some(at) = cursor {
            if fits(at) {
                return cursor;
            }
            // The next line goes on where the last one stopped, so this one was typed between them.
            if !opens && next.is_some_and(|next| run(at, &quote[length..]) >= next.min(LOOKAHEAD)) {
                return None;
            }
        }
        let places = |chain: usize, second: Option<u64>| {
            let latest = second.and_then(|second| self.last.get(&(quote[0], second)).copied());
            std::iter::successors(latest, move |at| self.earlier[*at][chain].map(|at| at as usize)).take(CANDIDATES)
        };
        let is_telling = |at: usize| {
            length >= DISTINCT && (self.starts_line[at] || is_carried_on(at))
                || self.starts_line[at] && (opens || is_carried_on(at))
        };
        let candidates = places(0, quote.get(1).copied()).chain(places(1, Some(0)));
        candidates.filter(|at| fits(*at) && is_telling(*at)).max_by_key(|at| run(*at, quote))
    }
}
