//! Tells a private IP address from a version or a section's number.

use std::{
    net::{Ipv4Addr, Ipv6Addr},
    ops::Range,
};

use super::{
    context::{head, is_one_of, tail, words_before},
    numbers::{Number, digits, follows_decimal_point},
    secrets::Seen,
};

const NETWORK: &str = "ip ips address addr host server gateway dns subnet at on ssh ping http https vpn \
    proxy node db database deploy deployed connect connects hosted reach reachable endpoint machine box vm instance cluster \
    router firewall bastion";

pub fn is_private_ipv6(seen: &Seen) -> bool {
    seen.value.parse::<Ipv6Addr>().is_ok() && !seen.before.ends_with(':')
}

pub fn private_ip(text: &str, first: Range<usize>) -> Option<Number> {
    if !matches!(text.as_bytes()[first.start..], [b'1', b'0', b'.', ..] | [b'1', _, _, b'.', ..]) {
        return None;
    }
    let length = text[first.start..].bytes().take(20).take_while(|byte| matches!(byte, b'0'..=b'9' | b'.')).count();
    let written = text[first.start..first.start + length].trim_end_matches('.');
    let address: Ipv4Addr = written.parse().ok()?;
    let range = first.start..first.start + written.len();
    let (before, after) = (&text[..range.start], &text[range.end..]);
    // RFC 1918, and the shared space of RFC 6598 that overlay networks use.
    let is_private = address.is_private() || matches!(address.octets(), [100, 64..=127, ..]);
    let is_whole_range = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"]
        .iter()
        .any(|name| text[range.start..].starts_with(name));
    // Few products reach version 172.
    let may_be_version =
        written.starts_with("10.") || words_before(before, 10).take(1).any(|word| is_one_of(word, "v version"));
    let is_version = may_be_version && (is_version(before, after) || is_outline(address, before, after));
    (is_private && !is_whole_range && !follows_decimal_point(before) && !is_version)
        .then_some(Number { range, is_named: false })
}

/// Whether `10.2.0.4` is a version or a section. The nearest telling word decides.
fn is_version(before: &str, after: &str) -> bool {
    const VERSION: &str = "v ver version versions release released firmware rev revision hotfix upgraded upgrading \
        downgraded sdk driver section sections clause chapter paragraph requirement article appendix \
        schedule annex exhibit question ziffer abschnitt kapitel";
    // These also stand before an address, though not right before it.
    const ADJACENT: &str = "build patch control oracle windows macos ios websphere weblogic java chrome firefox acrobat install installed item items pos wbs dss";
    let sentence = tail(before, 80).rsplit([';', '!', '?']).next().unwrap_or_default();
    let sentence = sentence.rsplit_once(". ").filter(|(_, rest)| !rest.is_empty()).map_or(sentence, |(_, rest)| rest);
    // A comma parts the versions of a list, but before a word it ends the clause.
    let is_clause = |(_, rest): &(&str, &str)| rest.starts_with(char::is_alphabetic) && !rest.starts_with("and ");
    let sentence = sentence.rsplit_once(", ").filter(is_clause).map_or(sentence, |(_, rest)| rest);
    let words: Vec<_> = words_before(sentence, 80).take(4).collect();
    let nearest = words.iter().find(|word| is_one_of(word, NETWORK) || is_one_of(word, VERSION));
    let is_introduced = match words[..] {
        ["to" | "from", verb, ..] if is_one_of(verb, "update updated upgrade downgrade") => true,
        ["in", verb, ..] if is_one_of(verb, "fixed resolved introduced") => true,
        ["number", word, ..] | [word, ..] if is_one_of(word, ADJACENT) => true,
        _ => {
            nearest.is_some_and(|word| is_one_of(word, VERSION))
                || sentence.trim_end().ends_with('§')
                || sentence.ends_with("==")
        }
    };
    let is_user_agent = before.ends_with('/') && words.first().is_some_and(|name| name.starts_with(char::is_uppercase));
    let next = head(after, 12).trim_start_matches([' ', '-']).split(|c: char| !c.is_ascii_alphabetic()).next();
    let is_package =
        [".zip", ".jar", ".exe", ".msi", ".tar", ".dmg", ".rpm", ".deb"].iter().any(|e| after.starts_with(e));
    let has_port = after.strip_prefix([':', '/']).is_some_and(|rest| digits(rest) > 0);
    !has_port
        && (is_introduced
            || is_user_agent
            || is_package
            || nearest.is_none()
                && next.is_some_and(|word| is_one_of(word, "release build beta alpha rc snapshot lts")))
}

/// Whether `10.1.2.1` numbers a heading or a clause of some document. Outlines count from one, and not far.
fn is_outline(address: Ipv4Addr, before: &str, after: &str) -> bool {
    let line = head(after, 80).lines().next().unwrap_or_default();
    let title =
        line.strip_prefix(' ').filter(|title| title.starts_with(char::is_uppercase) && title.split(' ').count() >= 3);
    let is_heading = title.is_some() && (before.is_empty() || before.ends_with('\n'));
    let mut around = words_before(before, 80).chain(words_before(line, 80)).filter(|word| !is_one_of(word, "at on"));
    address.octets().iter().all(|number| (1..20).contains(number))
        && (is_heading || line.starts_with(" of the "))
        && !around.any(|word| is_one_of(word, NETWORK) || is_one_of(word.trim_end_matches('s'), NETWORK))
}
