//! Lists of any length. They are fetched and printed a batch at a time, so `| head` ends at once.

use std::{
    io::{self, IsTerminal, Write},
    num::NonZeroUsize,
    process::ExitCode,
};

use clap::Args;
use reqwest::RequestBuilder;
use serde::{Serialize, de::DeserializeOwned};

use super::{Common, Outcome, output};
use crate::{
    client::{Call, Failure},
    model::{Page, Paging},
};

const LARGEST_PAGE: usize = 1000;
/// As many as a person would read.
const FIRST_FEW: usize = 100;
/// Ids always fit, and `show` has the rest.
const WIDEST_CELL: usize = 72;

#[derive(Args, Default)]
pub struct Pages {
    /// Stop after this many [default: 100 on a terminal, and all in a pipe or a file]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Do not stop before the end
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Go on where an earlier list stopped
    #[arg(long, allow_hyphen_values = true)]
    cursor: Option<String>,
    /// Stop after the first few in a pipe too.
    #[arg(skip)]
    pub is_search: bool,
}

/// Joins pages until there are `most` items, since a filtered page can be short.
pub async fn gather<T: DeserializeOwned>(
    request: impl Fn() -> RequestBuilder,
    cursor: Option<String>,
    most: usize,
) -> Result<Page<T>, Failure> {
    let mut all = Page { items: Vec::new(), next: cursor };
    loop {
        let paging = Paging { cursor: all.next, limit: Some((most - all.items.len()).min(LARGEST_PAGE)) };
        let page: Page<T> = request().query(&paging).answer().await?;
        all.items.extend(page.items);
        all.next = page.next;
        if all.next.is_none() || all.items.len() >= most {
            return Ok(all);
        }
    }
}

impl Pages {
    fn most(&self, is_terminal: bool) -> usize {
        let unless_given = if !self.all && (is_terminal || self.is_search) { FIRST_FEW } else { usize::MAX };
        self.limit.map_or(unless_given, usize::from)
    }

    /// Prints a table or, with `--json`, one page that holds all the items.
    pub async fn print<T: Serialize + DeserializeOwned, const N: usize>(
        mut self,
        common: &Common,
        request: impl Fn() -> RequestBuilder,
        heads: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Outcome {
        let (most, mut count, mut table) = (self.most(io::stdout().is_terminal()), 0, Table::new(heads));
        loop {
            let Page { items, next } = gather(&request, self.cursor, (most - count).min(LARGEST_PAGE)).await?;
            let is_last = next.is_none() || count + items.len() >= most;
            let mut text =
                if common.json { json_items(&items, count == 0)? } else { table.lines(items.iter().map(&row)) };
            if common.json && is_last {
                text.extend([r#"],"next":"#, &output::json_text(&next)?, "}\n"]);
            }
            // Not by `say!`: once the reader has left, there is no use in fetching more.
            io::stdout().write_all(text.as_bytes())?;
            (count, self.cursor) = (count + items.len(), next);
            if is_last {
                break;
            }
        }
        if let Some(cursor) = self.cursor.filter(|_| self.limit.is_none() || !common.json) {
            output::warn(&format!("stopped after {count}. For more, use --all or --cursor {cursor}"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A stretch of a [`Page`], which is left open for the next.
fn json_items<T: Serialize>(items: &[T], is_first: bool) -> io::Result<String> {
    let mut text = String::from(if is_first { r#"{"items":["# } else { "" });
    for (index, item) in items.iter().enumerate() {
        text.extend((index > 0 || !is_first).then_some(','));
        text += &output::json_text(item)?;
    }
    Ok(text)
}

/// Columns that widen when later rows need it.
pub struct Table<const N: usize> {
    heads: Option<[String; N]>,
    widths: [usize; N],
}

impl<const N: usize> Table<N> {
    pub fn new(heads: [&str; N]) -> Self {
        Self { heads: Some(heads.map(String::from)), widths: [0; N] }
    }

    /// The next rows, the first time under the heads.
    pub fn lines(&mut self, rows: impl Iterator<Item = [String; N]>) -> String {
        let cell = |text: String| match text.char_indices().nth(WIDEST_CELL) {
            _ if text.is_empty() => "-".into(),
            Some((end, _)) => output::line(&text[..end]) + "…",
            None => output::line(&text),
        };
        let rows: Vec<_> = self.heads.take().into_iter().chain(rows.map(|row| row.map(cell))).collect();
        for (column, width) in self.widths.iter_mut().enumerate() {
            *width = rows.iter().map(|row| row[column].chars().count()).fold(*width, usize::max);
        }
        let line = |row: &[String; N]| {
            let cells: Vec<_> = row.iter().zip(self.widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            cells.join("  ").trim_end().to_owned() + "\n"
        };
        rows.iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_terminal_or_a_search_stops_a_list_unasked() {
        let most = |pages: Pages| [true, false].map(|is_terminal| pages.most(is_terminal));
        assert_eq!(most(Pages::default()), [100, usize::MAX]);
        assert_eq!(most(Pages { is_search: true, ..Pages::default() }), [100, 100]);
        assert_eq!(most(Pages { is_search: true, all: true, ..Pages::default() }), [usize::MAX; 2]);
        assert_eq!(most(Pages { limit: NonZeroUsize::new(500), ..Pages::default() }), [500, 500]);
    }
}
