//! Domains and mail addresses, normalised so that equal means the same party.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Invalid;

/// Real bounce addresses pass the RFC's 64 bytes of local part, so only the whole is capped.
const ADDRESS_BYTES: usize = 320;

/// A host name of two or more labels, in lower-case punycode, with no final dot.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Domain(String);

impl Domain {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is `other` or one of its subdomains.
    pub fn is_within(&self, other: &Domain) -> bool {
        self.0.strip_suffix(&other.0).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// This name and each parent of two or more labels, longest first.
    pub fn and_parents(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(self.as_str()), |name| {
            name.split_once('.').map(|(_, parent)| parent).filter(|parent| parent.contains('.'))
        })
    }

    /// The name that its owner registered; `None` for a public suffix.
    pub fn registered(&self) -> Option<&str> {
        psl::domain_str(&self.0)
    }
}

impl FromStr for Domain {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || Invalid::new(text, "a domain such as vendor.example");
        let name = text.trim();
        let name = name.strip_suffix('.').unwrap_or(name);
        let name = idna::domain_to_ascii_cow(name.as_bytes(), idna::AsciiDenyList::URL).map_err(|_| invalid())?;
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && !label.starts_with('-')
                && !label.ends_with('-')
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
        };
        // An all-digit last label would make an IP address pass as a name.
        let has_top_label =
            name.rsplit_once('.').is_some_and(|(_, top)| !top.bytes().all(|byte| byte.is_ascii_digit()));
        if name.len() <= 253 && has_top_label && name.split('.').all(is_label) {
            Ok(Self(name.into_owned()))
        } else {
            Err(invalid())
        }
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

as_text!(Domain);

/// `local@domain`. The local part keeps its spelling, and compares without regard to ASCII case.
#[derive(Debug, Clone, Eq)]
pub struct Address {
    local: String,
    domain: Domain,
}

impl Address {
    /// For a local part that we made ourselves.
    pub(crate) fn ours(local: String, domain: &Domain) -> Self {
        Self { local, domain: domain.clone() }
    }

    pub fn local(&self) -> &str {
        &self.local
    }

    pub fn domain(&self) -> &Domain {
        &self.domain
    }

    /// What a local part means. Its quotes and their backslashes are only spelling (RFC 5322 section 3.2.4).
    pub fn unquote(local: &str) -> Cow<'_, str> {
        let Some(quoted) = between_quotes(local) else { return local.into() };
        let mut chars = quoted.chars();
        std::iter::from_fn(|| chars.next().map(|c| if c == '\\' { chars.next().unwrap_or(c) } else { c })).collect()
    }

    /// The spelling that all equal addresses share.
    pub fn folded(&self) -> String {
        format!("{}@{}", self.local.to_ascii_lowercase(), self.domain)
    }
}

fn between_quotes(local: &str) -> Option<&str> {
    local.strip_prefix('"')?.strip_suffix('"')
}

/// RFC 5321 section 4.1.2, with the UTF-8 of RFC 6531. Quotes stay only where they are needed.
fn local_part(written: &str) -> Option<&str> {
    let is_wide = |c: char| !c.is_ascii() && !c.is_control() && !c.is_whitespace();
    let is_atom_text = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-/=?^_`{|}~".contains(c) || is_wide(c);
    let is_quoted_text = |c: char| is_wide(c) || matches!(c, ' '..='~') && !matches!(c, '"' | '\\');
    let quoted = between_quotes(written);
    let plain = quoted.unwrap_or(written);
    if plain.split('.').all(|atom| !atom.is_empty() && atom.chars().all(is_atom_text)) {
        return Some(plain);
    }
    quoted.is_some_and(|quoted| !quoted.is_empty() && quoted.chars().all(is_quoted_text)).then_some(written)
}

impl FromStr for Address {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || Invalid::new(text, "an address such as name@vendor.example");
        let (local, domain) = text.trim().rsplit_once('@').ok_or_else(invalid)?;
        if text.len() > ADDRESS_BYTES || domain.starts_with(char::is_whitespace) {
            return Err(invalid());
        }
        let local = local_part(local).ok_or_else(invalid)?;
        let domain: Domain = domain.parse().map_err(|_| invalid())?;
        // Punycode can be the longer form, and it is the one that must read back from the store.
        let fits = local.len() + domain.0.len() < ADDRESS_BYTES;
        fits.then(|| Self { local: local.to_owned(), domain }).ok_or_else(invalid)
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.domain == other.domain && self.local.eq_ignore_ascii_case(&other.local)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.local, self.domain)
    }
}

as_text!(Address);

/// An address with its display name. The name is the sender's own claim and proves nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Mailbox {
    pub name: Option<String>,
    pub address: Address,
}

impl FromStr for Mailbox {
    type Err = Invalid;

    /// Reads `name@vendor.example` or `Name <name@vendor.example>`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.contains(char::is_control) {
            return Err(Invalid::new(text, "an address on one line"));
        }
        let Some((name, address)) = text.trim().strip_suffix('>').and_then(|rest| rest.rsplit_once('<')) else {
            return Ok(Self { name: None, address: text.parse()? });
        };
        let name = name.trim();
        let quoted = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        if quoted.is_none() && name.contains(['<', '>']) {
            return Err(Invalid::new(text, "a single address"));
        }
        let name = quoted.unwrap_or(name);
        Ok(Self { name: (!name.is_empty()).then(|| name.to_owned()), address: address.parse()? })
    }
}

impl fmt::Display for Mailbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "\"{name}\" <{}>", self.address),
            None => self.address.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn domain(text: &str) -> Domain {
        text.parse().unwrap()
    }

    #[test]
    fn domains_compare_in_lower_case_punycode() {
        assert_eq!(domain(" BÜCHER.Example. ").as_str(), "xn--bcher-kva.example");
    }

    #[test]
    fn what_is_no_host_name_is_no_domain() {
        for text in ["", "com", "a..b", "-a.example", "a b.example", "[192.0.2.1]", "192.0.2.1", "*.a.example"] {
            assert!(text.parse::<Domain>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_subdomain_is_within_its_parent_but_a_look_alike_is_not() {
        assert!(domain("a.vendor.example").is_within(&domain("vendor.example")));
        assert!(!domain("evilvendor.example").is_within(&domain("vendor.example")));
        assert!(!domain("vendor.example").is_within(&domain("a.vendor.example")));
    }

    #[test]
    fn an_address_holds_no_line_break_and_no_second_address() {
        for text in ["a\r\n@b.example", "a@b.example, c@d.example", "a b@c.example", "@b.example", "a@"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
        assert!("A <a@b.example>, C <c@d.example>".parse::<Mailbox>().is_err());
    }

    #[test]
    fn an_address_keeps_its_quotes_only_if_it_needs_them() {
        let read = |text: &str| text.parse::<Address>().unwrap().to_string();
        assert_eq!(read(r#""a+b"@c.example"#), "a+b@c.example");
        assert_eq!(read(r#""a b"@c.example"#), r#""a b"@c.example"#);
    }

    #[test]
    fn an_address_that_grows_as_punycode_is_taken_only_if_it_reads_back() {
        let address = |length| format!("{}@bücher.example", "x".repeat(length)).parse::<Address>();
        assert_eq!(address(298).unwrap().to_string().parse(), address(298));
        assert!(address(299).is_err());
    }

    #[test]
    fn a_mailbox_reads_back_as_it_was_written() {
        let mailbox: Mailbox = "\"Sales, <EU>\" <Sales@Vendor.Example>".parse().unwrap();
        assert_eq!(mailbox.address, "sales@vendor.example".parse().unwrap());
        assert_eq!(mailbox.to_string().parse(), Ok(mailbox));
    }
}
