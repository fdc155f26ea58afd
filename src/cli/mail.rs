//! A message, and the gate's decision on it, as a person reads them.

use std::io;

use super::output::{fields, joined, line, quoted, say};
use crate::{
    model::{Authentication, Reading},
    policy::inbound::{ExplainedRow, RowResult},
};

/// A message's headers and verdicts, then `text`.
pub fn show(reading: &Reading, authentication: Option<&Authentication>, text: &str) -> io::Result<()> {
    let aligned = |aligned| if aligned { "aligned" } else { "not aligned" };
    let mut rows = vec![
        ("From", joined(&reading.from)),
        ("To", joined(&reading.to)),
        ("Cc", joined(&reading.cc)),
        ("Subject", reading.subject.clone()),
        ("Kind", reading.kind.to_string()),
    ];
    if let Some(Authentication { spf, dkim, dmarc }) = authentication {
        let identity = spf.domain.as_ref().map(|domain| format!(" for {domain}, {}", aligned(spf.aligned)));
        rows.push(("SPF", format!("{}{}", spf.status, identity.unwrap_or_default())));
        rows.extend(dkim.is_empty().then(|| ("DKIM", "none".into())));
        rows.extend(dkim.iter().map(|dkim| {
            let problem = dkim.problem.as_ref().map(|problem| format!(": {problem}")).unwrap_or_default();
            ("DKIM", format!("{} for {}, {}{problem}", dkim.status, dkim.domain, aligned(dkim.aligned)))
        }));
        let policy = dmarc.policy.map(|policy| format!(", policy {policy}")).unwrap_or_default();
        rows.push(("DMARC", format!("{}{policy}", dmarc.status)));
    }
    rows.push(("Flags", joined(&reading.flags)));
    rows.extend(reading.links.iter().map(|link| ("Link", format!("{} ({})", link.host, link.url))));
    rows.extend(reading.attachments.iter().map(|file| {
        ("Attachment", format!("{}: {}, {}, {} bytes", file.index, file.filename, file.content_type, file.size_bytes))
    }));
    fields(&rows)?;
    quoted(text)
}

/// The inbound table as it went for one message.
pub fn explain(rows: &[ExplainedRow]) -> io::Result<()> {
    for row in rows.iter().filter(|row| row.result != RowResult::NotReached) {
        let mark = match row.result {
            RowResult::Decided => "STOP",
            RowResult::WouldStop => "also",
            RowResult::Passed | RowResult::NotReached => "ok",
        };
        say!("{mark:4}  {:19}  {}\n{:27}{}", row.reason, row.checked, "", line(&row.found))?;
        row.remedy.iter().try_for_each(|remedy| say!("{:27}-> {remedy}", ""))?;
    }
    Ok(())
}
