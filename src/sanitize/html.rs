//! Splits HTML into its text and its markup, keeping the place of each byte so that it can be redacted.
//!
//! Nothing is dropped: whatever a browser would make of broken markup, each byte is in one of the two views.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::Regex;

use super::view::View;

/// The tags and comments of `html`, in order.
pub fn tags(html: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = html.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        let opens =
            |&start: &usize| bytes.get(start + 1).is_some_and(|b| b.is_ascii_alphabetic() || b"/!?".contains(b));
        let start = memchr::memchr_iter(b'<', &bytes[at..]).map(|index| at + index).find(opens)?;
        at = start + tag_length(&html[start..]).unwrap_or(html.len() - start);
        Some(start..at)
    })
}

fn tag_length(tag: &str) -> Option<usize> {
    if let Some(comment) = tag.strip_prefix("<!").filter(|rest| rest.starts_with("--")) {
        return comment.find("-->").map(|end| end + 5);
    }
    let bytes = tag.as_bytes();
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'>', b'=', &bytes[at..])? + 1;
        if bytes[at - 1] == b'>' {
            return Some(at);
        }
        at += bytes[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        if let Some(&quote @ (b'"' | b'\'')) = bytes.get(at) {
            at += memchr::memchr(quote, &bytes[at + 1..])? + 2;
        }
    }
}

pub struct Split {
    /// As a reader sees it run together, hidden or not.
    pub text: View,
    /// Comments, attributes, style sheets and scripts.
    pub markup: View,
}

pub fn split(html: &str) -> Split {
    #[rustfmt::skip]
    const BLOCKS: &[&str] = &[
        "p", "div", "br", "tr", "li", "table", "ul", "ol", "dl", "dt", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "pre",
        "blockquote", "title", "body", "section", "article", "header", "footer", "address", "option", "caption",
    ];
    let mut split = Split { text: View::default(), markup: View::default() };
    let (mut at, mut is_code, mut is_new_row) = (0, false, false);
    for tag in tags(html).chain(std::iter::once(html.len()..html.len())) {
        if is_code {
            split.markup.copy(html, at..tag.start);
        } else {
            add_text(&mut split.text, html, at..tag.start);
        }
        at = tag.end;
        let inside = html[tag.clone()].trim_start_matches(['<', '/']);
        let name = &inside[..inside.bytes().take_while(u8::is_ascii_alphanumeric).count()];
        let is_closing = html[tag.clone()].starts_with("</");
        let is_among = |names: &[&str]| names.iter().any(|listed| listed.eq_ignore_ascii_case(name));
        is_code = !is_closing && is_among(&["style", "script"]);
        if is_among(&["td", "th", "dd"]) {
            // A cell stays on the line of the cell before it, whatever blocks they hold.
            if !is_closing && !is_new_row {
                split.text.end_with(tag.start, '\t');
            }
            is_new_row = false;
        } else if is_among(BLOCKS) && (name.eq_ignore_ascii_case("tr") || !split.text.text.ends_with('\t')) {
            split.text.end_with(tag.start, '\n');
            is_new_row = name.eq_ignore_ascii_case("tr");
        }
        if inside.len() > name.len() + 1 || name.len() > 10 {
            // A value that ends at white space must not take the end of its tag or comment along.
            let whole = &html[tag.clone()];
            let open = ["-->", "/>", ">"].iter().find_map(|end| whole.strip_suffix(end)).unwrap_or(whole);
            split.markup.copy(html, tag.start..tag.start + open.len());
            split.markup.replace(tag.end..tag.end, " ");
        }
    }
    split
}

/// Runs of white space become one space, as in a browser, though a line break stays one.
fn add_text(view: &mut View, html: &str, range: Range<usize>) {
    let bytes = &html.as_bytes()[..range.end];
    let spaces_at = |at: usize| bytes[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
    let mut copied = range.start + if view.text.ends_with([' ', '\t', '\n']) { spaces_at(range.start) } else { 0 };
    // One comparison rules out nearly every pair, where testing each byte would stall at each word's end.
    let is_run =
        |[one, next]: &[u8; 2]| one.max(next) <= &b' ' && one.is_ascii_whitespace() && next.is_ascii_whitespace();
    while let Some(skipped) = bytes[copied..].array_windows().position(is_run) {
        let run = copied + skipped..copied + skipped + spaces_at(copied + skipped);
        view.copy(html, copied..run.start);
        copied = run.end;
        view.replace(run.clone(), if bytes[run].contains(&b'\n') { "\n" } else { " " });
    }
    view.copy(html, copied..range.end);
}

/// Whether an element may be hidden, and so let the text on its two sides join up.
pub fn hides_something(markup: &str) -> bool {
    static HIDING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)display\s*:\s*none|[\s:]hidden\b|(?:font-size|opacity)\s*:\s*0[^.]")
            .expect("a test compiles this pattern")
    });
    HIDING.is_match(markup.as_bytes())
}

/// The addresses in `markup` that a mail program fetches without a click, and whether each can carry data.
pub fn remote_images(markup: &str) -> impl Iterator<Item = (Range<usize>, bool)> {
    static FETCHED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r#"(?i-u)(?:(?:src|background|poster|[\s/]data)\s*=|srcset\s*=\s*["']?(?:[^"'<>=]*?,)??|url\(|image-set\(|@import"#,
            r#"|<(?:link|image|use|feimage)\b[^<>]*?href\s*=)[\s"']*((?:https?:|ftp:|[/\\]{2})[^\s"'<>)]+)"#,
        ))
        .expect("a test compiles this pattern")
    });
    FETCHED.captures_iter(markup.as_bytes()).filter_map(|groups| groups.get(1)).map(|address| {
        let longest_word = address.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()).map(<[u8]>::len).max();
        (address.range(), address.as_bytes().contains(&b'?') || longest_word > Some(24))
    })
}
