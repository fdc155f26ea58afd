//! Lays out runs of text as lines: collapses white space, and marks quotes with `>`.

use crate::content::words::single_spaced;

/// Deeper quotes are marked as this deep, so that the marks cannot outgrow the text.
const QUOTE_MARKS: usize = 8;

#[derive(Default)]
pub struct Writer {
    pub text: String,
    pub quote_depth: usize,
    /// The depth of the last line written.
    written_depth: usize,
    /// What is owed before the next word: line breaks, else cell borders, else a space; then a list item's marker.
    breaks: usize,
    cells: usize,
    space: bool,
    marker: Option<String>,
    row_has_text: bool,
}

/// The `number`th marker of a list with that `list-style-type`. A reply may say only "option b".
pub fn counter(number: i64, style: &str) -> String {
    const ROMAN: [&str; 10] = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"];
    let written = match (u8::try_from(number), style.rsplit('-').next()) {
        (Ok(number @ 1..=26), Some("alpha" | "latin")) => char::from(b'a' + number - 1).into(),
        (Ok(number @ 1..=39), Some("roman")) => "x".repeat(usize::from(number / 10)) + ROMAN[usize::from(number % 10)],
        _ => number.to_string(),
    };
    (if style.starts_with("upper") { written.to_ascii_uppercase() } else { written }) + ". "
}

impl Writer {
    /// Ends the line; a count of 2 also leaves an empty one. The block that opens a cell stays in its row.
    pub fn end_block(&mut self, count: usize) {
        if self.cells == 0 {
            self.breaks = self.breaks.max(count);
        }
    }

    pub fn line_break(&mut self) {
        self.end_block((self.breaks + 1).min(2));
    }

    pub fn space(&mut self) {
        self.space = true;
    }

    pub fn start_row(&mut self) {
        (self.breaks, self.cells, self.row_has_text) = (self.breaks.max(1), 0, false);
    }

    pub fn end_row(&mut self) {
        self.breaks = if self.row_has_text { 1 } else { self.breaks };
        self.cells = 0;
    }

    /// An empty cell counts, or a tick would move to another column. At the start of a row it is a mere margin,
    /// unless the table `is_grid`.
    pub fn start_cell(&mut self, is_grid: bool) {
        self.breaks = if self.row_has_text { 0 } else { self.breaks };
        self.cells = if self.row_has_text || is_grid { self.cells + 1 } else { 1 };
    }

    /// Sets or withdraws what goes before the next word.
    pub fn mark(&mut self, marker: Option<String>) {
        self.marker = marker;
    }

    /// Whether the next word would run on from a digit.
    pub fn ends_in_digit(&self) -> bool {
        self.breaks + self.cells == 0 && !self.space && self.text.ends_with(|c: char| c.is_ascii_digit())
    }

    pub fn write(&mut self, text: &str, keeps_lines: bool) {
        if keeps_lines {
            for (index, line) in text.split('\n').enumerate() {
                if index > 0 {
                    self.line_break();
                }
                self.word(&line.trim_end().replace('\u{a0}', " "));
                if line.ends_with(char::is_whitespace) {
                    self.space();
                }
            }
        } else if self.breaks > 0 && text == "\u{a0}" {
            // Word's empty line.
            self.line_break();
        } else {
            self.write_collapsed(text);
        }
    }

    fn write_collapsed(&mut self, mut rest: &str) {
        let is_space = |c: char| c.is_ascii_whitespace() || c == '\u{a0}';
        loop {
            let words = rest.trim_start_matches(is_space);
            self.space |= words.len() < rest.len();
            let Some(first) = words.chars().next() else { return };
            // Whole runs of words are copied at once. A no-break space is among the characters that open with 0xC2.
            let length = single_spaced(words, |byte| byte > b' ' && byte != 0xc2).max(first.len_utf8());
            let run = words[..length].trim_end_matches(' ');
            self.word(run);
            rest = &words[run.len()..];
        }
    }

    fn word(&mut self, word: &str) {
        if word.is_empty() {
            return;
        }
        if self.breaks == 0 && !self.text.is_empty() && self.quote_depth == self.written_depth {
            self.text.extend(std::iter::repeat_n(" |", self.cells));
            self.text.extend((self.space || self.cells > 0).then_some(' '));
        } else {
            if self.breaks > 1 && !self.text.is_empty() {
                self.text.push('\n');
                self.quote_marks(self.quote_depth.min(self.written_depth));
                self.text.truncate(self.text.trim_end_matches(' ').len());
            }
            self.text.extend((!self.text.is_empty()).then_some('\n'));
            self.quote_marks(self.quote_depth);
            self.text.extend(std::iter::repeat_n("| ", self.cells.saturating_sub(1)));
        }
        (self.breaks, self.cells, self.space, self.written_depth) = (0, 0, false, self.quote_depth);
        self.row_has_text = true;
        self.text.extend(self.marker.take());
        self.text.push_str(word);
    }

    fn quote_marks(&mut self, depth: usize) {
        self.text.extend(std::iter::repeat_n('>', depth.min(QUOTE_MARKS)));
        self.text.extend((depth > 0).then_some(' '));
    }
}
