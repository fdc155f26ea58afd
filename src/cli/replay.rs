//! `replygate replay`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use serde_json::json;

use super::{
    Common, Outcome, exit_code, inspect, mail,
    output::{self, say},
};
use crate::{
    config::{self, Config},
    gateway::{self, Replayed},
    model::{Fixture, Reason, Verdict},
};

#[derive(Args)]
pub struct Replay {
    /// A fixture's NAME.eml or NAME.json, or a folder of fixtures
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Explain each decision row by row
    #[arg(long)]
    explain: bool,
}

/// The `.json` of each fixture that `path` names.
fn fixtures(path: &Path, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let is_half = |path: &Path| path.extension().is_some_and(|ending| ending == "json" || ending == "eml");
    if !path.is_dir() {
        found.push(if is_half(path) { path.with_extension("json") } else { path.with_added_extension("json") });
        return Ok(());
    }
    for entry in path.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() || is_half(&entry.path()) {
            fixtures(&entry.path(), found)?;
        }
    }
    Ok(())
}

fn replay(path: &Path, config: &Config) -> anyhow::Result<(Fixture, Replayed)> {
    let fixture: Fixture = serde_json::from_str(&config::read_text(path)?).context("it is not a fixture")?;
    let source = path.with_extension("eml");
    let raw =
        inspect::read_message(&source, &config.limits).with_context(|| format!("cannot read {}", source.display()))?;
    let replayed = gateway::replay(&raw, &fixture, config);
    Ok((fixture, replayed))
}

fn ruling(verdict: Verdict, reason: Option<Reason>) -> String {
    reason.map_or(verdict.to_string(), |reason| format!("{verdict} ({reason})"))
}

impl Replay {
    pub fn run(self, common: &Common) -> Outcome {
        let (config, mut paths) = (common.config()?, Vec::new());
        for path in &self.paths {
            fixtures(path, &mut paths).with_context(|| format!("cannot read {}", path.display()))?;
        }
        paths.sort();
        paths.dedup();
        ensure!(!paths.is_empty(), "there is no fixture there: `replygate quarantine export` makes them");

        let (mut changed, mut unreadable) = (0, 0);
        for path in &paths {
            let name = output::line(&path.with_extension("").to_string_lossy());
            let (before, now) = match replay(path, &config) {
                Ok(both) => both,
                Err(error) => {
                    output::warn(&format!("{name}: {error:#}"));
                    unreadable += 1;
                    continue;
                }
            };
            changed += usize::from(now.changed);
            if common.json {
                let was = json!({"verdict": before.verdict, "reason": before.reason});
                let Replayed { verdict, reason, changed, explanation } = now;
                output::json(&json!({
                    "fixture": name, "verdict": verdict, "reason": reason,
                    "was": was, "changed": changed, "explanation": explanation,
                }))?;
                continue;
            }
            let is = ruling(now.verdict, now.reason);
            if now.changed {
                say!("CHANGED  {name}: {} -> {is}", ruling(before.verdict, before.reason))?;
            } else {
                say!("same     {name}: {is}")?;
            }
            if self.explain {
                mail::explain(&now.explanation)?;
            }
        }
        if !common.json {
            say!("{} replayed, {changed} changed, {unreadable} unreadable", paths.len() - unreadable)?;
        }
        Ok(exit_code(changed + unreadable > 0))
    }
}
