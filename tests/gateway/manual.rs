//! The manual agrees with the program: its settings, their defaults, and its links.

use std::{collections::BTreeMap, fs, path::Path};

use replygate::config::{Config, ConfigError};

/// Only what has no default.
const REQUIRED: &str = r#"
    domain = "agents.example.com"
    data_dir = "data"
    relay.url = "smtp://127.0.0.1:25"
    store.url = "postgres://127.0.0.1/mail"
    agents.a = { allow = [], webhook = { url = "https://a.example", secret_file = "secret" } }
    oauth = { issuer = "https://a.example", resource = "https://b.example", agents = {} }
    sanitizer.classifier = { url = "https://a.example", model = "m", policy_file = "policy" }
"#;

fn with(key: &str, value: &str) -> Result<Config, ConfigError> {
    let mut settings = REQUIRED.parse().unwrap();
    crate::harness::lay_over(&mut settings, format!("{key} = {value}").parse().unwrap());
    Config::parse(&settings.to_string(), Path::new("/"))
}

/// Each key in full, with the cell that gives its default.
fn documented() -> BTreeMap<String, String> {
    let pages = ["docs/configuration.md", "docs/limits.md"].map(|page| fs::read_to_string(page).unwrap()).concat();
    let mut keys = BTreeMap::new();
    for section in pages.split("\n## ").filter(|section| section.contains("| Key | Default |")) {
        let table = section.split_once("Under `[").and_then(|(_, rest)| rest.split_once(']'));
        let prefix = table.map(|(name, _)| name.replace("NAME", "a") + ".").unwrap_or_default();
        for row in section.lines().filter(|line| line.starts_with("| `")) {
            let cells: Vec<_> = row.split('|').map(str::trim).collect();
            let names = cells[1].split('`').skip(1).step_by(2);
            keys.extend(names.map(|name| (format!("{prefix}{name}"), cells[2].to_owned())));
        }
    }
    keys
}

#[test]
fn writing_out_a_documented_default_changes_nothing() {
    let usual = Config::parse(REQUIRED, Path::new("/")).unwrap();
    let mut compared = 0;
    for (key, cell) in documented() {
        let size = cell.strip_suffix(" MiB").map(|number| (number.parse::<u64>().unwrap() << 20).to_string());
        let Some(value) = size.or(cell.strip_prefix('`').map(|value| value.replace('`', ""))) else { continue };
        // The providers are hash sets, which two readings would list in different orders.
        let written = Config { providers: usual.providers.clone(), ..with(&key, &value).unwrap() };
        assert!(format!("{written:?}") == format!("{usual:?}"), "the default of {key} is not {value}");
        compared += 1;
    }
    assert!(compared > 50, "{compared}");
}

#[test]
fn every_setting_is_documented() {
    let keys = documented();
    // The sanitizer's page has its settings in an example.
    let is_elsewhere = |key: &str| key.contains("sanitizer");
    for key in keys.keys().filter(|key| !is_elsewhere(key)) {
        let (prefix, name) = key.split_at(key.rfind('.').map_or(0, |at| at + 1));
        let refusal = with(&format!("{prefix}unknown"), "1").unwrap_err().0;
        let known: Vec<_> = refusal.split_once("expected").unwrap().1.split('`').skip(1).step_by(2).collect();
        assert!(known.contains(&name), "there is no setting {key}");
        for setting in known.iter().map(|name| format!("{prefix}{name}")).filter(|key| !is_elsewhere(key)) {
            let is_found = keys.keys().any(|key| format!("{key}.").starts_with(&format!("{setting}.")));
            assert!(is_found, "{setting} is not in the manual");
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| heading.to_lowercase().replace(['.', ',', '?', '`', '\''], "").replace(' ', "-");
    let pages = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    for page in pages.chain(["README.md".into()]) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().filter_map(|line| line.split_once("# ")).any(|(_, heading)| anchor(heading) == wanted)
            };
            assert!(target.exists() && (wanted.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}
