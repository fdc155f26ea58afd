//! Finds what must not leave, in any part of a draft and under any disguise. `docs/sanitizer.md` is the manual.
//!
//! `rules` is the table, `scanner` runs it on one text, and `places` on a whole draft. `work` applies the actions.

mod addresses;
mod classifier;
mod context;
mod detect;
mod encoded;
mod html;
mod lists;
mod numbers;
mod passwords;
mod phrases;
mod places;
mod prices;
mod rules;
mod scanner;
mod secrets;
#[cfg(test)]
mod spellings;
mod unmask;
mod view;
mod work;

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
};

pub use rules::is_content_policy;

use self::{
    classifier::Classifier,
    detect::Hit,
    places::Place,
    rules::{Kind, RULES},
    scanner::Scanner,
    work::{Work, vendor_references},
};
use crate::{
    config::{self, Config, ConfigError, RuleAction, Screening},
    content::extract,
    model::{Action, Draft, Finding},
};

#[derive(Debug)]
pub struct Checked {
    /// What may leave, if the findings let it.
    pub draft: Draft,
    pub findings: Vec<Finding>,
    pub modified: bool,
}

/// The choices for one agent, or for all.
#[derive(Clone)]
struct Profile {
    /// By rule. `None` is off.
    actions: Arc<[Option<Action>]>,
    inbound: Screening,
}

impl Profile {
    fn with(&self, scanner: &Scanner, key: &str, chosen: &BTreeMap<String, RuleAction>) -> Result<Self, ConfigError> {
        let mut actions = self.actions.to_vec();
        for (name, action) in chosen {
            let rule = scanner.rule_named(name).ok_or_else(|| {
                let names = scanner.names().collect::<Vec<_>>().join(", ");
                ConfigError(format!("{key}.actions: there is no rule {name:?}; the rules are {names}"))
            })?;
            actions[rule] = action.action();
        }
        Ok(Self { actions: actions.into(), inbound: self.inbound })
    }
}

pub struct Sanitizer {
    scanner: Arc<Scanner>,
    everyone: Profile,
    agents: HashMap<String, Profile>,
    export_bytes: usize,
    classifier: Option<Classifier>,
}

impl Default for Sanitizer {
    fn default() -> Self {
        Self::from_settings(&config::Sanitizer::default()).expect("the defaults name no file and no pattern")
    }
}

impl Sanitizer {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let mut sanitizer = Self::from_settings(&config.sanitizer)?;
        for (name, agent) in &config.agents {
            let key = format!("agents.{name}.sanitizer");
            let mut profile = sanitizer.everyone.with(&sanitizer.scanner, &key, &agent.sanitizer.actions)?;
            profile.inbound = agent.sanitizer.inbound.unwrap_or(profile.inbound);
            sanitizer.agents.insert(name.clone(), profile);
        }
        Ok(sanitizer)
    }

    fn from_settings(settings: &config::Sanitizer) -> Result<Self, ConfigError> {
        let scanner = Scanner::new(settings)?;
        let custom = settings.rules.values().map(|rule| rule.action.unwrap_or(RuleAction::Block).action());
        let actions = RULES.iter().map(|rule| Some(rule.action)).chain(custom).collect();
        Ok(Self {
            everyone: Profile { actions, inbound: settings.inbound }.with(&scanner, "sanitizer", &settings.actions)?,
            scanner: Arc::new(scanner),
            agents: HashMap::new(),
            export_bytes: settings.export_bytes,
            classifier: settings.classifier.as_ref().map(Classifier::new).transpose()?,
        })
    }

    fn profile(&self, agent: Option<&str>) -> &Profile {
        agent.and_then(|agent| self.agents.get(agent)).unwrap_or(&self.everyone)
    }

    /// Runs detectors, content policies, redaction and the classifier. Any failure is a finding that holds the mail.
    ///
    /// `quoted` gives what the vendor wrote in this session, and is called only if a hit may be its own reference.
    pub async fn check(
        &self,
        agent: Option<&str>,
        draft: Draft,
        quoted: &(dyn Fn() -> Vec<Arc<str>> + Sync),
    ) -> Checked {
        let actions = &self.profile(agent).actions;
        let mut files = Vec::with_capacity(draft.attachments.len());
        let mut room = extract::TEXT_BYTES;
        for attachment in &draft.attachments {
            files.push(extract::contents(attachment.content.clone(), &attachment.filename, &mut room).await);
        }
        let mut work = Work::new(draft, files);

        let (scanner, export_bytes) = (self.scanner.clone(), self.export_bytes);
        work =
            work.run(move |work| work.found = scanner.draft(&mut work.checked.draft, &work.files, export_bytes)).await;
        work.quoted = vendor_references(&work.found, quoted);
        if !work.found.is_empty() {
            let (scanner, actions) = (self.scanner.clone(), actions.clone());
            work = work.run(move |work| work.act(&scanner, &actions)).await;
        }

        if let (Some(classifier), Some(action)) = (&self.classifier, actions[rules::id(rules::CLASSIFIER)])
            && Finding::strictest(&work.checked.findings) < Some(Action::Hold)
        {
            match classifier.objects_to(&work.as_json()).await {
                Ok(false) => {}
                Ok(true) => work.note(rules::CLASSIFIER, if action == Action::Redact { Action::Hold } else { action }),
                Err(error) => {
                    tracing::warn!("the classifier failed, so the mail is held: {error:#}");
                    work.note(rules::CLASSIFIER_FAILED, Action::Hold);
                }
            }
        }
        work.checked
    }

    /// The secrets in the From header of saved mail. A draft has none, since the gateway writes it.
    pub fn check_sender(&self, agent: Option<&str>, from: &str) -> Vec<Finding> {
        let place = Place::Recipient("from", 0);
        let mut hits = self.scanner.field(place, from);
        hits.retain(is_secret);
        let mut work = Work::new(Draft::default(), Vec::new());
        work.found.push((place, hits));
        work.act(&self.scanner, &self.profile(agent).actions);
        work.checked.findings
    }

    fn secrets(&self, text: &str) -> Vec<Hit> {
        let mut hits = self.scanner.text(text);
        hits.retain(is_secret);
        hits
    }

    /// For audit entries, logs and errors: redacts whatever a detector finds, whatever its action.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.scanner.without(text, &self.secrets(text), false)
    }

    /// Whether the detectors find something in what `agent` is about to read. Redacts it if the admin chose so.
    pub fn screen_inbound(&self, agent: &str, text: &mut String) -> bool {
        let profile = self.profile(Some(agent));
        if profile.inbound == Screening::Off {
            return false;
        }
        let mut hits = self.secrets(text);
        hits.retain(|hit| profile.actions[hit.rule].is_some());
        if profile.inbound == Screening::Redact && !hits.is_empty() {
            *text = self.scanner.without(text, &hits, false).into_owned();
        }
        !hits.is_empty()
    }

    /// Where the findings in `text` lie, with their rules: in order, and never overlapping.
    pub fn marks(&self, agent: &str, text: &str) -> Vec<(Range<usize>, String)> {
        let actions = &self.profile(Some(agent)).actions;
        let mut marks: Vec<(Range<usize>, String)> = Vec::new();
        for hit in self.scanner.text(text).into_iter().filter(|hit| actions[hit.rule].is_some()) {
            match marks.last_mut() {
                Some((last, _)) if hit.range.start < last.end => last.end = last.end.max(hit.range.end),
                _ => marks.push((hit.range, self.scanner.name(hit.rule).to_owned())),
            }
        }
        marks
    }
}

fn is_secret(hit: &Hit) -> bool {
    !matches!(rules::kind(hit.rule), Kind::Policy | Kind::Blind)
}
