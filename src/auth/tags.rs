//! The `name=value; …` lists of DKIM signatures, DKIM keys and DMARC records (RFC 6376 section 3.2).

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use percent_encoding::percent_decode_str;

/// Keeps the search for a repeated name linear. DKIM defines 14 tags.
const MAX_TAGS: usize = 64;

pub struct Tags<'a> {
    pairs: Vec<(&'a str, &'a str)>,
    well_formed: bool,
}

impl<'a> Tags<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut tags = Self { pairs: Vec::with_capacity(16), well_formed: true };
        for tag in text.split(';').map(str::trim_ascii).filter(|tag| !tag.is_empty()) {
            match tag.split_once('=').map(|(name, value)| (name.trim_ascii(), value.trim_ascii())) {
                Some(pair) if tags.pairs.len() < MAX_TAGS && tags.get(pair.0).is_none() => tags.pairs.push(pair),
                _ => tags.well_formed = false,
            }
        }
        tags
    }

    /// False if a tag is repeated or has no `=`: two readers could then disagree on what it says.
    pub fn is_well_formed(&self) -> bool {
        self.well_formed
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1)
    }

    /// Whether the list in tag `name` has `item`; `None` without such a tag.
    pub fn lists(&self, name: &str, item: &str) -> Option<bool> {
        self.get(name).map(|list| items(list).any(|each| each.eq_ignore_ascii_case(item)))
    }

    /// A value that may be folded anywhere and have `=XX` escapes (RFC 6376 section 2.11).
    pub fn quoted_printable(&self, name: &str) -> Option<String> {
        let escaped =
            self.get(name)?.split_ascii_whitespace().collect::<String>().replace('%', "%25").replace('=', "%");
        Some(percent_decode_str(&escaped).decode_utf8_lossy().into_owned())
    }

    /// A base64 value, which may be folded anywhere and need not be padded (RFC 6376 section 2.10).
    pub fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        const BASE64: GeneralPurpose = GeneralPurpose::new(
            &alphabet::STANDARD,
            GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
        );
        let mut text = self.get(name)?.as_bytes().to_vec();
        text.retain(|byte| !byte.is_ascii_whitespace());
        BASE64.decode(text).ok()
    }
}

/// The members of a value that is a list with colons.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(':').map(str::trim_ascii)
}
