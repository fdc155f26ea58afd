//! Plain text parts: joining flowed lines, and comparing one with the HTML that is shown in its place.

use super::words::{self, WordSet};

/// Words compared on each side, which bounds the memory.
const WORDS: usize = 200_000;
/// This many new words in a line are a statement, not a difference in layout.
const STATEMENT: usize = 4;

/// `text` with LF for each CRLF. `str::replace` takes several times as long.
pub fn with_lf(text: &str) -> String {
    let (mut changed, mut at) = (String::with_capacity(text.len()), 0);
    for end in memchr::memchr_iter(b'\r', text.as_bytes()).filter(|end| text[end + 1..].starts_with('\n')) {
        changed.push_str(&text[at..end]);
        at = end + 1;
    }
    changed + &text[at..]
}

/// RFC 3676 section 4: a line that ends in a space goes on, if the next is quoted as deep.
pub fn unflow(text: &str, delete_space: bool) -> String {
    let mut joined = String::with_capacity(text.len());
    let mut open_depth = None;
    for line in text.lines() {
        let content = line.trim_start_matches('>');
        let marks = &line[..line.len() - content.len()];
        let content = content.strip_prefix(' ').unwrap_or(content);
        let is_signature = content == "-- ";
        if open_depth != Some(marks.len()) || is_signature {
            joined.extend([if joined.is_empty() { "" } else { "\n" }, marks, if marks.is_empty() { "" } else { " " }]);
        }
        let flowed = content.strip_suffix(' ').filter(|_| !is_signature);
        joined.push_str(flowed.filter(|_| delete_space).unwrap_or(content));
        open_depth = flowed.map(|_| marks.len());
    }
    joined
}

/// RFC 1896: the text without its commands and their parameters.
pub fn from_enriched(text: &str) -> String {
    let text = text.replace("<<", "\0");
    let mut pieces = text.split('<');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    let commands = pieces.map(|piece| piece.split_once('>').unwrap_or(("", piece)));
    plain.extend(commands.filter(|(command, _)| !command.eq_ignore_ascii_case("param")).map(|(_, text)| text));
    plain.replace('\0', "<")
}

/// Whether `plain` has a statement or an amount that is in none of the `html` texts.
pub fn says_more(plain: &str, html: &[&str]) -> bool {
    let known: WordSet = html.iter().flat_map(|text| words::hashes(text).take(WORDS)).collect();
    let weight = |word: &str| {
        // Converters add link targets and image names.
        let is_added = word.contains(['@', '[', ']', '<']) || word.contains("://") || word.starts_with("tel:");
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        let is_amount = digits > 0 && word.contains(['$', '€', '£', '¥', '%']) || digits >= 3 && word.len() < 40;
        match words::hashes(word).filter(|hash| !known.contains(hash)).count() {
            count if count == 0 || is_added => 0,
            _ if is_amount => STATEMENT,
            _ if word.is_ascii() => 1,
            count => count,
        }
    };
    let mut left = WORDS;
    plain.lines().any(|line| {
        let compared = words::hashes(line).take(left).inspect(|_| left -= 1);
        compared.filter(|hash| !known.contains(hash)).count() > 0
            && line.split_whitespace().take(WORDS).map(weight).sum::<usize>() >= STATEMENT
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flowed_lines_join_only_at_the_same_depth() {
        assert_eq!(
            unflow("a \r\nb\r\n> c \r\n> d \r\n>> e\r\n From\r\n-- \r\nf", false),
            "a b\n> c d \n>> e\nFrom\n-- \nf"
        );
        assert_eq!(unflow("見積 \nもり", true), "見積もり");
    }

    #[test]
    fn another_amount_or_sentence_differs_but_another_layout_does_not() {
        let html = ["The price is $40. See the terms"];
        assert!(!says_more("The *price* is $40.\nSee the terms <https://vendor.example/t/12345> [image: logo]", &html));
        assert!(says_more("The price is $90. See the terms", &html));
        assert!(says_more("The price is €40. See the terms", &html));
        assert!(says_more("The price is $40. Pay into our new account.", &html));
    }
}
