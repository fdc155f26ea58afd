//! Finds saved mail: in folders, Maildirs and mbox files.

use std::{
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};

/// A file itself, or the mail under a folder: what a Maildir has in `cur` and `new`, and .eml and .mbox files.
pub fn files_in(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut files, mut folders) = (Vec::new(), vec![path.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().with_context(|| folder.display().to_string())? {
            let (entry, is_maildir) = (entry?, folder.ends_with("cur") || folder.ends_with("new"));
            let extension = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else if is_maildir || extension == "eml" || extension == "mbox" {
                files.push(entry.path());
            }
        }
    }
    ensure!(!files.is_empty() || path.join("cur").is_dir(), "it is no Maildir, and has no .eml or .mbox file");
    files.sort();
    Ok(files)
}

/// The one message of a file, or each message of an mbox (RFC 4155) without holding the others in memory.
pub struct Messages<R> {
    source: Option<BufReader<R>>,
    most_bytes: usize,
    pub is_mbox: bool,
    pub count: usize,
}

/// A body's own line may also start with `From `, but it has no time of day. Where CR ends lines, `line` is a whole file.
fn is_separator(line: &[u8]) -> bool {
    line.starts_with(b"From ")
        && !line.trim_ascii_end().contains(&b'\r')
        && line.windows(3).any(|three| matches!(three, [b'0'..=b'9', b':', b'0'..=b'5']))
}

impl<R: Read> Messages<R> {
    pub fn new(source: R, most_bytes: usize) -> Self {
        Self { source: Some(BufReader::new(source)), most_bytes, is_mbox: false, count: 0 }
    }

    fn read(&mut self, mut source: BufReader<R>) -> anyhow::Result<Vec<u8>> {
        let (mut message, mut line) = (Vec::new(), Vec::new());
        let mut is_first = self.count == 1;
        while source.by_ref().take(self.most_bytes as u64).read_until(b'\n', &mut line)? > 0 {
            if is_first && is_separator(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line)) {
                self.is_mbox = true;
                message.clear();
            } else if self.is_mbox
                && is_separator(&line)
                && (message.ends_with(b"\n\n") || message.ends_with(b"\n\r\n"))
            {
                self.source = Some(source);
                break;
            } else if message.len() <= self.most_bytes {
                message.extend_from_slice(&line);
            } else if !self.is_mbox {
                break;
            } else {
                // Past the limit, only the next separator matters.
                message.truncate(self.most_bytes);
                message.extend_from_slice(b"\n\n");
            }
            is_first &= line.trim_ascii().is_empty();
            line.clear();
        }
        ensure!(
            message.len() <= self.most_bytes,
            "it is over {} bytes, far past limits.message_bytes",
            self.most_bytes
        );
        Ok(message)
    }
}

impl<R: Read> Iterator for Messages<R> {
    type Item = anyhow::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let source = self.source.take()?;
        self.count += 1;
        Some(self.read(source))
    }
}
