//! Lists links with the hosts that they really lead to, and notices hosts that pose as others. Nothing is fetched.

use unicode_security::{MixedScript, skeleton};
use url::Url;

use super::{
    decode::one_line,
    html::Anchor,
    invisible::strip_invisible,
    limits::{ANCHORS, LINKS, NAME_CHARS, URL_BYTES, cut},
};
use crate::model::{Domain, Link};

#[derive(Default)]
pub struct Links {
    pub list: Vec<Link>,
    /// A label names another host than its target.
    pub mismatch: bool,
}

impl Links {
    pub fn add_anchors(&mut self, anchors: &[Anchor], base: Option<&str>) {
        let base = base.and_then(|base| Url::parse(base).ok());
        for Anchor { href, label } in anchors {
            let href = href.trim();
            let url = if href.starts_with("//") {
                Url::parse(&format!("https:{href}"))
            } else {
                Url::options().base_url(base.as_ref()).parse(href)
            };
            if let Ok(url) = url {
                self.add(&url, cut(&one_line(&strip_invisible(label)), NAME_CHARS));
            }
        }
    }

    /// Adds the addresses that are written out in `text`.
    pub fn add_written(&mut self, text: &str) {
        let is_edge = |c: char| c.is_whitespace() || "<>\"|。，、（）「」".contains(c);
        let has_link = |line: &&str| line.contains("://") || line.contains("www.");
        if !has_link(&text) {
            return;
        }
        let words = text.lines().filter(has_link).flat_map(|line| line.split(is_edge));
        for word in words.filter_map(written_url).take(ANCHORS) {
            // A label that spells out an address is no link to that address.
            let is_label = self.list.iter().any(|link| link.label.as_ref().is_some_and(|label| label.contains(word)));
            if let Some(url) = parse_written(word).filter(|_| !is_label) {
                self.add(&url, "");
            }
        }
    }

    fn add(&mut self, url: &Url, label: &str) {
        let Some(host) = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https" | "ftp" | "file")) else {
            return;
        };
        self.mismatch |= label.split(' ').filter_map(named_host).any(|named| owner(&named) != owner(host));
        let is_listed = self.list.iter().any(|link| link.url == url.as_str());
        if !is_listed && self.list.len() < LINKS && url.as_str().len() <= URL_BYTES {
            let label = (!label.is_empty()).then(|| label.to_owned());
            self.list.push(Link { url: url.to_string(), host: host.to_owned(), label });
        }
    }
}

/// The address in a word, without the punctuation around it.
fn written_url(word: &str) -> Option<&str> {
    let start = match word.find("://") {
        Some(colon) => word[..colon].trim_end_matches(|c: char| c.is_ascii_alphabetic()).len(),
        None => word.find("www.").filter(|at| !word[..*at].contains(char::is_alphanumeric))?,
    };
    let url = word[start..].trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', '*', ']']);
    Some(if url.contains('(') { url } else { url.trim_end_matches(')') }).filter(|url| url.len() <= URL_BYTES)
}

fn parse_written(word: &str) -> Option<Url> {
    if word.contains("://") { Url::parse(word) } else { Url::parse(&format!("http://{word}")) }.ok()
}

/// The host that a word of a label names. `report.pdf` names none.
fn named_host(word: &str) -> Option<String> {
    let spelled_out = written_url(word);
    let word = spelled_out.unwrap_or(word.trim_matches(|c: char| !c.is_alphanumeric()));
    if !word.contains('.') || spelled_out.is_none() && word.contains('@') {
        return None;
    }
    let host = parse_written(word)?.host_str()?.to_owned();
    let suffix = psl::suffix(host.as_bytes())?;
    let is_real = match suffix.as_bytes() {
        b"example" | b"test" => true,
        b"zip" | b"mov" | b"md" | b"py" | b"sh" | b"rs" => false,
        _ => suffix.is_known(),
    };
    (spelled_out.is_some() || is_real).then_some(host)
}

fn owner(host: &str) -> &str {
    let host = host.trim_end_matches('.');
    psl::domain_str(host).filter(|_| !host.ends_with(|c: char| c.is_ascii_digit())).unwrap_or(host)
}

/// Whether `host` could be taken for one of the `known` domains, or for a Latin name, without being it.
pub fn is_lookalike(host: &str, known: &[&Domain]) -> bool {
    let registered = owner(host);
    if host.len() > 253 || known.iter().any(|domain| owner(domain.as_str()) == registered) {
        return false;
    }
    let shown = idna::domain_to_unicode(registered).0;
    let is_disguised = |label: &str| {
        let is_foreign = !label.chars().any(|c| c < '\u{250}' && c.is_alphabetic());
        !label.is_ascii()
            && (!label.is_single_script() && label.chars().all(|c| c < '\u{2e80}')
                || is_foreign
                    && registered.rsplit('.').next().is_some_and(|top| top.len() > 2 && !top.starts_with("xn--"))
                    && skeleton(label).all(|c| c < '\u{250}' || c == 'ӏ'))
    };
    let own = shape(&shown);
    shown.split('.').any(is_disguised)
        || known.iter().map(|domain| owner(domain.as_str())).any(|name| {
            let real = shape(&idna::domain_to_unicode(name).0);
            let posing = format!(".{}", host.replace('-', "."));
            own == real
                || name.find('.') >= Some(5) && is_one_slip(shown.as_bytes(), name.as_bytes())
                || posing.contains(&format!(".{name}.")) && !registered.starts_with(&format!("{name}."))
        })
}

/// The same for names that look the same (Unicode Technical Standard 39), accents aside.
fn shape(name: &str) -> String {
    let plain = skeleton(name).filter(|c| !unicode_normalization::char::is_combining_mark(*c) && *c != '-');
    plain.flat_map(char::to_lowercase).collect::<String>().replace("vv", "w").replace('i', "l")
}

/// One character added, dropped or changed, or two swapped.
fn is_one_slip(one: &[u8], other: &[u8]) -> bool {
    let same = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    match (&one[same..], &other[same..]) {
        ([a, b, rest @ ..], [c, d, others @ ..]) if (a, b, rest) == (d, c, others) => true,
        (one, other) => one.get(1..) == other.get(1..) || one.get(1..) == Some(other) || other.get(1..) == Some(one),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn anchor(href: &str, label: &str) -> Links {
        let mut links = Links::default();
        links.add_anchors(&[Anchor { href: href.into(), label: label.into() }], None);
        links.add_written(label);
        links
    }

    #[test]
    fn the_host_is_the_one_that_a_browser_would_visit() {
        for (href, host) in [
            ("https://vendor.example@other.example/", "other.example"),
            ("HTTPS://other.example\\@vendor.example/", "other.example"),
            ("http://0xc0.0.2.1/", "192.0.2.1"),
            ("//bücher.example", "xn--bcher-kva.example"),
        ] {
            let links = anchor(href, "https://vendor.example/pay");
            assert_eq!(links.list.iter().map(|link| &*link.host).collect::<Vec<_>>(), [host]);
            assert!(links.mismatch);
        }
    }

    #[test]
    fn a_label_that_names_the_same_owner_or_no_host_is_no_mismatch() {
        for label in ["www.vendor.example", "Open quote.pdf", "v2.1", "Pay now."] {
            assert!(!anchor("https://app.vendor.example/x", label).mismatch, "{label}");
        }
    }

    #[test]
    fn written_addresses_lose_the_punctuation_around_them() {
        let mut links = Links::default();
        links.add_written("See (https://a.example/x), <http://b.example/y_(z)> or www.c.example.");
        let urls: Vec<_> = links.list.iter().map(|link| &*link.url).collect();
        assert_eq!(urls, ["https://a.example/x", "http://b.example/y_(z)", "http://www.c.example/"]);
    }

    #[test]
    fn look_alikes_are_told_from_relatives_and_strangers() {
        let poses =
            |host: &str| is_lookalike(host.parse::<Domain>().unwrap().as_str(), &[&"vendormail.com".parse().unwrap()]);
        for host in [
            "vend0rrnail.com",
            "vendromail.com",
            "vendormail.co",
            "vendormail.com.other.net",
            "pаypal.com",
            "аррӏе.com",
        ] {
            assert!(poses(host), "{host}");
        }
        for host in ["eu.vendormail.com", "vendormail.de", "vendormail.com.au", "other.com", "bücher.de", "пример.рф"]
        {
            assert!(!poses(host), "{host}");
        }
    }
}
