//! Finds every rule in one text, under its disguises, and says where each hit lies in the text as written.

use std::{collections::HashSet, net::IpAddr, ops::Range};

use ipnet::IpNet;
use regex::Regex;

use super::{
    detect::{self, Hit},
    encoded, html,
    lists::{self, read_names},
    phrases::Phrases,
    prices::Prices,
    rules::{self, Kind, RULES, RuleId},
    unmask::unmask,
    view::View,
};
use crate::{
    config::{self, ConfigError},
    content::extract::render_html,
};

/// Escapes and base64 inside one another.
const LAYERS: u8 = 4;

#[derive(Default)]
pub struct Scanner {
    /// The names of the admin's rules.
    custom: Vec<String>,
    patterns: Vec<(RuleId, Regex)>,
    phrases: Vec<(RuleId, Phrases)>,
    prices: Option<Prices>,
    allowed: HashSet<String>,
    allowed_networks: Vec<IpNet>,
    allowed_patterns: Vec<Regex>,
}

/// A value is the same however its groups are parted.
fn ungrouped(value: &str) -> String {
    value.chars().filter(|&c| !c.is_whitespace() && c != '-').flat_map(char::to_lowercase).collect()
}

fn compile(key: &str, pattern: &str) -> Result<Regex, ConfigError> {
    let regex = Regex::new(pattern).map_err(|error| ConfigError(format!("{key}: {error}")))?;
    if regex.is_match("") { Err(ConfigError(format!("{key}: matches empty text"))) } else { Ok(regex) }
}

impl Scanner {
    pub fn new(settings: &config::Sanitizer) -> Result<Self, ConfigError> {
        let mut scanner = Self::default();
        for (name, rule) in &settings.rules {
            scanner.add_rule(name, rule)?;
        }
        if let Some(path) = &settings.employees_file {
            let names = read_names(path, true)?;
            let spellings = names.iter().flat_map(|name| lists::person_spellings(name));
            scanner.phrases.push((rules::id(rules::EMPLOYEE_NAME), Phrases::new(spellings)));
        }
        if let Some(path) = &settings.competitors_file {
            let names = read_names(path, false)?;
            let spellings = names.iter().flat_map(|name| lists::company_spellings(name));
            scanner.phrases.push((rules::id(rules::COMPETITOR_NAME), Phrases::new(spellings)));
        }
        scanner.prices = settings.prices_file.as_deref().map(Prices::read).transpose()?;
        let listed = settings.allow_file.as_deref().map(|path| read_names(path, false)).transpose()?;
        for value in settings.allow.iter().chain(listed.iter().flatten()) {
            scanner.allowed_networks.extend(value.trim().parse::<IpNet>());
            scanner.allowed.insert(ungrouped(value));
        }
        for pattern in &settings.allow_patterns {
            scanner.allowed_patterns.push(compile("sanitizer.allow_patterns", &format!("^(?:{pattern})$"))?);
        }
        Ok(scanner)
    }

    fn add_rule(&mut self, name: &str, rule: &config::CustomRule) -> Result<(), ConfigError> {
        let key = format!("sanitizer.rules.{name}");
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        if name.is_empty() || !name.bytes().all(is_plain) || self.rule_named(name).is_some() {
            return Err(ConfigError(format!("{key}: needs a name of its own, made of letters, digits, _ and -")));
        }
        let id = RULES.len() + self.custom.len();
        self.custom.push(name.to_owned());
        let mut words = rule.words.clone();
        if let Some(path) = &rule.words_file {
            words.extend(read_names(path, false)?);
        }
        match &rule.pattern {
            Some(pattern) => self.patterns.push((id, compile(&format!("{key}.pattern"), pattern)?)),
            None if words.is_empty() => return Err(ConfigError(format!("{key}: needs pattern, words or words_file"))),
            None => {}
        }
        if !words.is_empty() {
            self.phrases.push((id, Phrases::new(words)));
        }
        Ok(())
    }

    /// In the order of their ids.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        RULES.iter().map(|rule| rule.name).chain(self.custom.iter().map(String::as_str))
    }

    pub fn name(&self, rule: RuleId) -> &str {
        self.names().nth(rule).unwrap_or_default()
    }

    pub fn rule_named(&self, name: &str) -> Option<RuleId> {
        self.names().position(|known| known == name)
    }

    /// The hits in order of their start.
    pub fn text(&self, text: &str) -> Vec<Hit> {
        distinct(self.layers(text, LAYERS))
    }

    pub fn html(&self, source: &str) -> Vec<Hit> {
        let html::Split { text, markup } = html::split(source);
        let mut hits = self.through(&text, LAYERS);
        hits.extend(self.through(&markup, LAYERS));
        if html::hides_something(&markup.text) {
            // The rendered text keeps no places, so what only it shows cannot be redacted.
            let known: HashSet<_> = hits.iter().map(|hit| hit.rule).collect();
            let shown = self.text(&render_html(source)).into_iter().filter(|hit| !known.contains(&hit.rule));
            hits.extend(shown.map(|hit| Hit { range: 0..0, ..hit }));
        }
        let unmasked = unmask(&markup.text).map(|unmasked| unmasked.view);
        for (range, carries_data) in html::remote_images(&unmasked.as_ref().unwrap_or(&markup).text) {
            let range = markup.source(&unmasked.as_ref().map_or(range.clone(), |view| view.source(&range)));
            if !source.get(range.clone()).is_some_and(|address| self.is_allowed(address)) {
                let rule = if carries_data { rules::TRACKING_IMAGE } else { rules::REMOTE_IMAGE };
                hits.push(Hit::new(rules::id(rule), range));
            }
        }
        distinct(hits)
    }

    fn through(&self, view: &View, layers: u8) -> Vec<Hit> {
        let mut hits = self.layers(&view.text, layers);
        for hit in &mut hits {
            hit.range = view.source(&hit.range);
        }
        hits
    }

    fn layers(&self, text: &str, layers: u8) -> Vec<Hit> {
        if text.is_empty() {
            return Vec::new();
        }
        if let Some(unmasked) = (layers > 0).then(|| unmask(text)).flatten() {
            let mut hits = self.plain(text, &unmasked.doubtful);
            hits.extend(self.through(&unmasked.view, layers - 1));
            return hits;
        }
        let mut hits = self.plain(text, std::slice::from_ref(&(0..text.len())));
        if layers > 0 {
            let decoded = encoded::base64_in(text);
            for mut hit in self.through(&decoded.view, layers - 1) {
                // A vendor would have sent it encoded too.
                let block = text.get(hit.range.clone()).filter(|block| block.len() <= 4096);
                hit.reference = hit.reference.and(block).map(Box::from);
                hits.push(hit);
            }
            let files = decoded.files.into_iter();
            hits.extend(files.map(|range| Hit::new(rules::id(rules::UNREADABLE_ATTACHMENT), range)));
        }
        hits
    }

    fn plain(&self, text: &str, windows: &[Range<usize>]) -> Vec<Hit> {
        let mut hits = Vec::new();
        detect::built_in(text, windows, &mut hits);
        // The admin's patterns may name characters that unmasking changes, so they see every layer whole.
        for (rule, regex) in &self.patterns {
            hits.extend(regex.find_iter(text).filter(|m| !m.is_empty()).map(|found| Hit::new(*rule, found.range())));
        }
        if windows.first() == Some(&(0..text.len())) {
            for (rule, phrases) in &self.phrases {
                phrases.find(text, |range| hits.push(Hit::new(*rule, range)));
            }
            if let Some(prices) = &self.prices {
                let rule = rules::id(rules::UNLISTED_PRICE);
                hits.extend(prices.unlisted(text).map(|range| Hit::new(rule, range)));
            }
        }
        hits.retain(|hit| !text.get(hit.range.clone()).is_some_and(|value| self.is_allowed(value)));
        hits
    }

    fn is_allowed(&self, value: &str) -> bool {
        let is_in = |network: &IpNet| value.parse::<IpAddr>().is_ok_and(|address| network.contains(&address));
        !self.allowed.is_empty() && self.allowed.contains(&ungrouped(value))
            || self.allowed_networks.iter().any(is_in)
            || self.allowed_patterns.iter().any(|pattern| pattern.is_match(value))
    }
}

/// One hit for each value, though several layers or a generic rule saw it too.
fn distinct(mut hits: Vec<Hit>) -> Vec<Hit> {
    hits.sort_by_key(|hit| (hit.range.start, hit.rule));
    let mut last_of_rule = std::collections::HashMap::new();
    let mut kept: Vec<Hit> = Vec::with_capacity(hits.len());
    let mut named_until = 0;
    for hit in hits {
        let kind = rules::kind(hit.rule);
        if kind == Kind::Generic && hit.range.end <= named_until + 1 && hit.range.start < named_until {
            continue;
        }
        if hit.rule < RULES.len() && !matches!(kind, Kind::Policy | Kind::Blind) {
            named_until = named_until.max(hit.range.end);
        }
        match last_of_rule.get(&hit.rule).map(|&index| &mut kept[index]) {
            Some(Hit { range, reference, .. }) if hit.range.start < range.end => {
                range.end = range.end.max(hit.range.end);
                reference.take_if(|reference| hit.reference.as_ref() != Some(reference));
            }
            _ => {
                last_of_rule.insert(hit.rule, kept.len());
                kept.push(hit);
            }
        }
    }
    kept
}
