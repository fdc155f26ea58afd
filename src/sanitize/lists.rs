//! Reads the admin's lists of words and names as people save them.

use std::path::Path;

use super::context::is_one_of;
use crate::config::{ConfigError, read_text};

/// The rows of a list with one entry a line, or of a spreadsheet saved as text.
pub struct Sheet {
    pub rows: Vec<Vec<String>>,
}

impl Sheet {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let text = read_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
        let named = |problem: &dyn std::fmt::Display| ConfigError(format!("{}: {problem}", path.display()));
        if text.contains('\0') {
            return Err(named(&"is not text: save it as UTF-8 text or CSV"));
        }
        let is_remark = |line: &&str| line.starts_with("# ") || line.trim_end() == "#" || line.starts_with("sep=");
        let lines: Vec<_> = text.lines().map(str::trim_start).filter(|line| !is_remark(line)).collect();
        let count = |delimiter: char| lines.iter().filter(|line| line.trim_end().contains(delimiter)).count();
        let filled = lines.iter().filter(|line| !line.is_empty()).count();
        let delimiter = ['\t', ';', '|'].into_iter().find(|&delimiter| count(delimiter) * 2 > filled).unwrap_or(',');
        let text = text.lines().filter(|line| !is_remark(&line.trim_start())).collect::<Vec<_>>().join("\n");
        if text.matches('"').count() % 2 == 1 {
            return Err(named(&"a quotation mark is never closed"));
        }
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).delimiter(delimiter as u8);
        let mut rows = Vec::new();
        for record in reader.from_reader(text.as_bytes()).records() {
            let row: Vec<_> = record.map_err(|error| named(&error))?.iter().map(str::to_owned).collect();
            if row.iter().any(|cell| !cell.trim().is_empty()) {
                rows.push(row);
            }
        }
        if rows.is_empty() { Err(named(&"the list is empty")) } else { Ok(Self { rows }) }
    }

    /// The first of the top rows with such a heading, as the index of the row and of those columns.
    pub fn columns(&self, is_heading: impl Fn(&str) -> bool) -> Option<(usize, Vec<usize>)> {
        let width = |row: &[String]| row.iter().filter(|cell| !cell.trim().is_empty()).count();
        let is_table = self.rows.iter().filter(|row| width(row) > 1).count() * 2 > self.rows.len();
        let top = self.rows.iter().enumerate().take(6);
        // A title above the table has one cell.
        top.filter(|(_, row)| !is_table || width(row) > 1).find_map(|(index, row)| {
            let columns: Vec<_> = (0..row.len()).filter(|&column| is_heading(&squeezed(&row[column]))).collect();
            (!columns.is_empty()).then_some((index, columns))
        })
    }

    /// The entries of a list of names. Without headings, each cell is one, and so is `Last, First`.
    fn names(&self, are_people: bool) -> Vec<String> {
        let column = |headings: &str| self.columns(|heading| is_one_of(heading, headings));
        let cell = |row: &[String], column: usize| row.get(column).map_or("", |cell| cell.trim()).to_owned();
        let given = column("first firstname givenname forename vorname preferredname");
        if let (Some((top, given)), Some((_, family))) = (given, column("last lastname surname familyname nachname")) {
            let names = |row| {
                given.iter().map(|&given| format!("{} {}", cell(row, given), cell(row, family[0]))).collect::<Vec<_>>()
            };
            return self.rows[top + 1..].iter().flat_map(|row| names(row)).collect();
        }
        let headings = "name names fullname displayname employee employees employeename competitor competitors \
            competitorname company companyname brand alias aliases word words term terms value values";
        if let Some((top, columns)) = column(headings) {
            let width = self.rows[top].len();
            let names = |row: &Vec<String>| match width {
                1 => vec![row.join(",")],
                _ => columns.iter().map(|&column| cell(row, column)).collect(),
            };
            return self.rows[top + 1..].iter().flat_map(names).collect();
        }
        let entries = |row: &Vec<String>| match &row[..] {
            [family, given] if are_people && !family.trim().contains(' ') && !given.contains('@') => {
                vec![format!("{family},{given}")]
            }
            [name, ..] if are_people => {
                row.iter().filter(|cell| *cell == name || cell.contains('@')).cloned().collect()
            }
            _ => row.iter().filter(|cell| !is_company_suffix(cell)).cloned().collect(),
        };
        self.rows.iter().flat_map(entries).collect()
    }
}

/// The entries of a file of names or words.
pub fn read_names(path: &Path, are_people: bool) -> Result<Vec<String>, ConfigError> {
    let names = Sheet::read(path)?.names(are_people);
    if names.is_empty() {
        Err(ConfigError(format!("{}: the list has only a heading", path.display())))
    } else {
        Ok(names)
    }
}

fn squeezed(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn is_company_suffix(word: &str) -> bool {
    is_one_of(&squeezed(word), "inc llc ltd limited corp corporation co plc gmbh ag sa bv")
}

/// Each way that a listed person is written: either order, and with or without middle names.
pub fn person_spellings(name: &str) -> Vec<String> {
    let name = name.split(['<', '(']).next().unwrap_or_default();
    let name = name.split_once(',').map_or_else(|| name.to_owned(), |(family, given)| format!("{given} {family}"));
    match name.split_whitespace().collect::<Vec<_>>()[..] {
        [given, .., family] => vec![format!("{given} {family}"), format!("{family} {given}"), name.clone()],
        _ => vec![name],
    }
}

/// A company is rarely written with its legal form.
pub fn company_spellings(name: &str) -> Vec<String> {
    let short = name.trim().rsplit_once([' ', ',']).filter(|(_, last)| is_company_suffix(last));
    vec![short.map_or(name, |(short, _)| short).to_owned()]
}
