//! Printing. Nothing that is printed can drive a terminal, and [`line`] keeps outside text from starting a line.

use std::io::{self, Write};

use serde::Serialize;

/// As `println!`, but through [`block`] and [`print`].
macro_rules! say {
    ($($argument:tt)*) => {
        crate::cli::output::print(&(crate::cli::output::block(&format!($($argument)*)) + "\n"))
    };
}

pub(super) use say;

/// A reader that has left, such as `head`, neither stops a command halfway nor changes its exit status.
pub fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// One line on standard error. Failing to write it is no reason to stop.
pub fn warn(text: &str) {
    _ = writeln!(io::stderr(), "replygate: {}", line(text));
}

fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text for one line.
pub fn line(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c.is_whitespace() {
                ' '
            } else if is_unsafe(c) {
                '\u{fffd}'
            } else {
                c
            }
        })
        .collect()
}

/// Text that keeps its lines.
pub fn block(text: &str) -> String {
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// One value on one line.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    print(&(json_text(value)? + "\n"))
}

/// JSON itself escapes only some of the characters that a terminal acts on.
pub fn json_text(value: &impl Serialize) -> io::Result<String> {
    let escaped = |part: &str| match part.char_indices().last() {
        Some((at, last)) if is_unsafe(last) => format!("{}\\u{:04x}", &part[..at], u32::from(last)),
        _ => part.to_owned(),
    };
    Ok(serde_json::to_string(value)?.split_inclusive(is_unsafe).map(escaped).collect())
}

/// Named values, one a line. Empty ones are left out.
pub fn fields(fields: &[(&str, String)]) -> io::Result<()> {
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    fields
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .try_for_each(|(name, value)| say!("{name:width$}  {}", line(value)))
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Outside text behind a margin, so that it cannot pose as our own output.
pub fn quoted(text: &str) -> io::Result<()> {
    say!("")?;
    text.lines().try_for_each(|text| say!("| {}", line(text)))
}
