//! Turns the hits in one draft into findings, and redacts what is to be redacted.

use std::{
    collections::{BTreeMap, HashSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use serde_json::json;

use super::{Checked, detect::Hit, places::Place, rules, scanner::Scanner};
use crate::{
    content::extract::Contents,
    model::{Action, Draft, Finding},
};

/// A draft up to this size is scanned in less time than a hand-over to another thread is worth.
const INLINE_BYTES: usize = 64 << 10;
/// Each costs a search of the vendor's mail, and a draft with more is no quotation.
const QUOTED_VALUES: usize = 64;

/// The values among the hits that the vendor wrote first.
pub fn vendor_references(found: &[(Place, Vec<Hit>)], read: &dyn Fn() -> Vec<Arc<str>>) -> HashSet<Box<str>> {
    let mut values = HashSet::new();
    for value in found.iter().flat_map(|(_, hits)| hits).filter_map(|hit| hit.reference.as_ref()) {
        if values.insert(value.clone()) && values.len() == QUOTED_VALUES {
            break;
        }
    }
    let texts = if values.is_empty() { Vec::new() } else { read() };
    let goes_on = |c: char| c.is_ascii_alphanumeric();
    let is_in = |value: &str, text: &str| {
        let mut places = memchr::memmem::find_iter(text.as_bytes(), value);
        places.any(|at| !text[..at].ends_with(goes_on) && !text[at + value.len()..].starts_with(goes_on))
    };
    values.retain(|value| texts.iter().any(|text| is_in(value, text)));
    values
}

/// One draft on its way through the sanitizer.
pub struct Work {
    pub checked: Checked,
    pub files: Vec<Contents>,
    pub found: Vec<(Place, Vec<Hit>)>,
    pub quoted: HashSet<Box<str>>,
}

impl Work {
    pub fn new(draft: Draft, files: Vec<Contents>) -> Self {
        let checked = Checked { draft, findings: Vec::new(), modified: false };
        Self { checked, files, found: Vec::new(), quoted: HashSet::new() }
    }

    /// Runs a step where it stalls no other task, and holds the mail if it panics.
    pub async fn run(mut self, step: impl FnOnce(&mut Self) + Send + 'static) -> Self {
        let Draft { subject, text, html, attachments, .. } = &self.checked.draft;
        let pieces = self.files.iter().flat_map(|contents| &contents.pieces).map(|piece| &piece.text);
        let names = attachments.iter().map(|attachment| &attachment.filename);
        let size: usize = pieces.chain(names).chain(subject).chain([text]).chain(html).map(String::len).sum();
        let guarded = move || {
            if catch_unwind(AssertUnwindSafe(|| step(&mut self))).is_err() {
                self.note(rules::SCAN_FAILED, Action::Hold);
            }
            self
        };
        if size <= INLINE_BYTES {
            return guarded();
        }
        match tokio::task::spawn_blocking(guarded).await {
            Ok(work) => work,
            // Only a runtime that is shutting down drops the step, and it drops this task next.
            Err(_) => std::future::pending().await,
        }
    }

    pub fn note(&mut self, rule: &str, action: Action) {
        self.checked.findings.push(Finding { rule: rule.to_owned(), action, location: "message".into(), count: 1 });
    }

    /// Redacts what is to be redacted, and turns the hits into findings.
    pub fn act(&mut self, scanner: &Scanner, actions: &[Option<Action>]) {
        let Self { checked, files, found, quoted } = self;
        let action_of = |hit: &Hit| {
            actions[hit.rule].filter(|_| hit.reference.as_ref().is_none_or(|value| !quoted.contains(value)))
        };
        for (place, mut hits) in found.drain(..) {
            let mut counts = BTreeMap::<_, u32>::new();
            for key in hits.iter().filter_map(|hit| Some((hit.rule, action_of(hit)?))) {
                *counts.entry(key).or_default() += 1;
            }
            hits.retain(|hit| action_of(hit) == Some(Action::Redact));
            let left = scanner.redact(&mut checked.draft, files, place, &hits);
            checked.modified |= left.is_some();
            // The second scan may find only what is reported anyway.
            let is_harmless = |hit: &Hit| match action_of(hit) {
                None | Some(Action::Flag) => true,
                Some(action) => action != Action::Redact && counts.contains_key(&(hit.rule, action)),
            };
            let is_clean = left.is_some_and(|left| left.iter().all(is_harmless));
            checked.findings.extend(counts.into_iter().map(|((rule, action), count)| Finding {
                rule: scanner.name(rule).to_owned(),
                action: if action == Action::Redact && !is_clean { Action::Hold } else { action },
                location: place.to_string(),
                count,
            }));
        }
    }

    /// What would leave, for the classifier.
    pub fn as_json(&self) -> serde_json::Value {
        let Draft { to, cc, subject, text, html, attachments, .. } = &self.checked.draft;
        let attachments = attachments.iter().zip(&self.files).map(|(attachment, contents)| {
            let texts: Vec<_> = contents.pieces.iter().map(|piece| piece.text.as_str()).collect();
            json!({"filename": attachment.filename, "text": texts.join("\n")})
        });
        json!({"to": to, "cc": cc, "subject": subject, "text": text, "html": html, "attachments": attachments.collect::<Vec<_>>()})
    }
}
