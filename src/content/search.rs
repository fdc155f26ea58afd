//! Finds every occurrence of many short phrases, overlapping ones too.
//!
//! Each step of an automaton waits for the one before, so four stretches of the text are stepped through together.

use std::{array, ops::Range};

use aho_corasick::{Anchored, Match, automaton::Automaton, dfa::DFA};

const LANES: usize = 4;
/// Bounds the matches that are in memory at once.
const BLOCK: usize = if cfg!(test) { 50 } else { 16 << 10 };

pub struct Search(DFA);

impl Search {
    /// For a fixed list of phrases, none of them empty. ASCII letters match in either case.
    pub fn new(phrases: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let built = DFA::builder().ascii_case_insensitive(true).prefilter(false).build(phrases);
        Self(built.expect("the phrases are few and short"))
    }

    /// The matches inside `window`, in the order of their ends.
    pub fn find<'a>(&'a self, text: &'a str, Range { start, end }: Range<usize>) -> impl Iterator<Item = Match> {
        (start..end).step_by(BLOCK).flat_map(move |at| self.ending_in(at..end.min(at + BLOCK), text.as_bytes(), start))
    }

    fn ending_in(&self, block: Range<usize>, text: &[u8], earliest: usize) -> Vec<Match> {
        let dfa = &self.0;
        let share = block.len().div_ceil(LANES);
        let edge = |lane: usize| block.end.min(block.start + lane * share);
        // A lane starts early enough to see all of a phrase that ends in its share.
        let length = (share + dfa.max_pattern_len()).min(block.end - earliest);
        let starts: [_; LANES] = array::from_fn(|lane| edge(lane + 1).saturating_sub(length).max(earliest));
        let lanes = starts.map(|start| &text[start..][..length]);
        let mut states = [dfa.start_state(Anchored::No).expect("it was built unanchored"); LANES];
        let mut found = Vec::new();
        for step in 0..length {
            for (state, lane) in states.iter_mut().zip(lanes) {
                *state = dfa.next_state(Anchored::No, *state, lane[step]);
            }
            if !states.iter().any(|&state| dfa.is_special(state)) {
                continue;
            }
            for (lane, state) in states.into_iter().enumerate() {
                let last = starts[lane] + step;
                if dfa.is_match(state) && (edge(lane)..edge(lane + 1)).contains(&last) {
                    let phrases = (0..dfa.match_len(state)).map(|index| dfa.match_pattern(state, index));
                    found.extend(phrases.map(|id| Match::new(id, last + 1 - dfa.pattern_len(id)..last + 1)));
                }
            }
        }
        found.sort_by_key(Match::end);
        found
    }
}

#[cfg(test)]
mod tests {
    use aho_corasick::Input;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn lanes_find_what_one_pass_finds(
            phrases in prop::collection::vec("[ab]{1,9}", 1..12),
            text in "[abAc]{0,200}",
            (cut_start, cut_end) in (0..20_usize, 0..20_usize),
        ) {
            let (search, end) = (Search::new(&phrases), text.len().saturating_sub(cut_end));
            let window = cut_start.min(end)..end;
            let expected = search.0.try_find_overlapping_iter(Input::new(&text).range(window.clone())).unwrap();
            prop_assert_eq!(search.find(&text, window).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
        }
    }
}
