//! Paths in the commands that are printed for a person to paste.

use std::path::Path;

/// For a place between single quotes.
pub fn inside_quotes(path: &Path) -> String {
    path.to_string_lossy().replace('\'', r"'\''")
}

/// A path as one word.
pub fn word(path: &Path) -> String {
    let text = inside_quotes(path);
    if text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) { text } else { format!("'{text}'") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_quoted_only_if_the_shell_would_act_on_it() {
        assert_eq!(
            ["/etc/a.pem", "/it's $HOME"].map(|path| word(Path::new(path))),
            ["/etc/a.pem", r"'/it'\''s $HOME'"]
        );
    }
}
