//! The domain's MX, SPF, DKIM and DMARC records.

use std::net::{IpAddr, Ipv4Addr};

use super::{Checks, Verdict, ok, problem, warning};
use crate::{
    auth::{DnsFailure, Resolver, Signer},
    cli::{output::joined, postfix::Postfix, wiring::Record},
    config::Config,
    model::{DmarcPolicy, Domain, Status},
};

/// A multicast address from the range for documentation (RFC 6676), which no record has cause to list.
const STRANGER: IpAddr = IpAddr::V4(Ipv4Addr::new(233, 252, 0, 1));

type Found<T> = Result<T, DnsFailure>;
/// A name and its addresses.
type Host = (String, Vec<IpAddr>);

pub struct Facts {
    domain: Domain,
    /// This host's name, and those of its addresses that the world could see.
    own: (Domain, Vec<IpAddr>),
    mx: Found<Vec<Host>>,
    spf: Found<Spf>,
    /// The record that the key needs, and the texts at its name.
    dkim: Option<(Record, Found<Vec<String>>)>,
    names_key: bool,
    dmarc: Found<Option<DmarcPolicy>>,
}

struct Spf {
    texts: Vec<String>,
    for_stranger: Status,
    /// This host's addresses that the record leaves out. `None` when mail leaves from some other host.
    left_out: Option<Vec<IpAddr>>,
}

impl Facts {
    pub async fn gather(dns: &Resolver, config: &Config, signer: Option<&Signer>, postfix: Option<&Postfix>) -> Self {
        let domain = &config.domain;
        let postfix = postfix.filter(|_| config.listen.milter.is_some() || config.listen.lmtp.is_some());
        let name = postfix.and_then(Postfix::hostname).unwrap_or_else(|| config.hostname().clone());
        let own = async { dns.addresses(name.as_str()).await.into_iter().flatten().filter(is_public).collect() };
        let mx = async {
            let mut hosts = Vec::new();
            for host in dns.mx(domain.as_str()).await? {
                hosts.push((host.clone(), dns.addresses(&host).await?));
            }
            Ok(hosts)
        };
        let dkim = async {
            let record = Record::dkim(domain, &config.dkim.as_ref()?.selector, signer?.dns_record());
            let texts = dns.txt(&record.name).await;
            Some((record, texts))
        };
        let (own, mx, texts, for_stranger, dkim, dmarc): (Vec<_>, _, _, _, _, _) =
            tokio::join!(own, mx, dns.txt(domain.as_str()), dns.spf(STRANGER, domain), dkim, dns.dmarc(domain));

        let mut left_out = Vec::new();
        for &ip in &own {
            left_out.extend((dns.spf(ip, domain).await != Status::Pass).then_some(ip));
        }
        let sends_itself = config.relay.as_ref().is_none_or(crate::config::Relay::is_loopback)
            && postfix.is_none_or(|postfix| postfix.get("relayhost").is_empty());
        let spf = texts.map(|texts| Spf { texts, for_stranger, left_out: sends_itself.then_some(left_out) });
        Self { domain: domain.clone(), own: (name, own), mx, spf, dkim, names_key: config.dkim.is_some(), dmarc }
    }

    pub fn judge(&self) -> Checks {
        let dkim = match &self.dkim {
            Some((wanted, texts)) => judged(texts, |texts| dkim(wanted, texts)),
            None if self.names_key => warning("The record was not checked", "Correct the configuration first."),
            None => {
                warning("The gateway has no key to sign with", "Set [dkim], unless the relay signs for the domain.")
            }
        };
        vec![
            ("mx", judged(&self.mx, |hosts| mx(&self.domain, &self.own, hosts))),
            ("spf", judged(&self.spf, |found| spf(&self.domain, found))),
            ("dkim", dkim),
            ("dmarc", judged(&self.dmarc, |policy| dmarc(&self.domain, *policy))),
        ]
    }
}

fn is_public(ip: &IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_private(),
        IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unique_local(),
    }
}

fn judged<T>(found: &Found<T>, judge: impl FnOnce(&T) -> Verdict) -> Verdict {
    found
        .as_ref()
        .map_or_else(|failure| problem(failure.to_string(), "Check this host's resolver, or dns.servers."), judge)
}

fn publish(record: &Record) -> String {
    format!("Publish: {record}")
}

fn mx(domain: &Domain, (name, addresses): &(Domain, Vec<IpAddr>), hosts: &[Host]) -> Verdict {
    let fix = publish(&Record::mx(domain, name));
    let names = joined(hosts.iter().map(|(host, _)| host));
    let is_ours = |(host, theirs): &Host| host == name.as_str() || theirs.iter().any(|ip| addresses.contains(ip));
    if names.is_empty() {
        problem(format!("No MX record names a host for {domain}"), fix)
    } else if let Some((host, _)) = hosts.iter().find(|(_, addresses)| addresses.is_empty()) {
        problem(format!("The MX host {host} has no address"), format!("Publish an A or AAAA record for {host}."))
    } else if addresses.is_empty() || hosts.iter().any(is_ours) {
        ok(format!("Mail goes to {names}"))
    } else {
        warning(format!("Mail goes to {names}, and this host is {name}"), fix)
    }
}

fn spf(domain: &Domain, found: &Spf) -> Verdict {
    let fix = publish(&Record::spf(domain));
    let is_spf = |text: &&String| text.split(' ').next().is_some_and(|first| first.eq_ignore_ascii_case("v=spf1"));
    let record = match found.texts.iter().filter(is_spf).collect::<Vec<_>>()[..] {
        [] => return problem(format!("{domain} has no SPF record"), fix),
        [record] => record,
        // RFC 7208 section 4.5.
        _ => return problem("Several SPF records count as an error", "Merge them into one."),
    };
    match (found.for_stranger, &found.left_out) {
        (Status::Pass, _) => problem(format!("\"{record}\" lets anyone send for the domain"), "End it with -all."),
        (Status::PermError, _) => problem(format!("\"{record}\" is malformed, or needs over 10 look-ups"), fix),
        (Status::TempError, _) => problem(format!("A name in \"{record}\" cannot be looked up"), "Check that name."),
        (_, Some(left_out)) if !left_out.is_empty() => {
            let terms = left_out.iter().map(|ip| format!("ip{}:{ip}", if ip.is_ipv4() { 4 } else { 6 }));
            problem(
                format!("\"{record}\" leaves out this host"),
                format!("Add to it: {}", terms.collect::<Vec<_>>().join(" ")),
            )
        }
        (_, None) if record == Record::spf(domain).value() => warning(
            format!("Mail leaves by another host, and \"{record}\" names only the MX"),
            "Add the relay's include: to it.",
        ),
        _ => ok(record),
    }
}

fn dkim(wanted: &Record, texts: &[String]) -> Verdict {
    let key = |text: &str| {
        let text: String = text.split_whitespace().collect();
        text.split(';').find_map(|tag| tag.strip_prefix("p=")).map(str::to_owned)
    };
    match &texts.iter().filter_map(|text| key(text)).collect::<Vec<_>>()[..] {
        [] => problem(format!("No key is published at {}", wanted.name), publish(wanted)),
        [only] if Some(only) == key(wanted.value()).as_ref() => ok(format!("{} matches dkim.key", wanted.name)),
        [_] => problem(format!("The key at {} is not that of dkim.key", wanted.name), publish(wanted)),
        // RFC 6376 section 3.6.2.2.
        _ => problem(format!("{} has several keys", wanted.name), format!("Keep only this one: {wanted}")),
    }
}

fn dmarc(domain: &Domain, policy: Option<DmarcPolicy>) -> Verdict {
    let fix = publish(&Record::dmarc(domain));
    match policy {
        None => problem(format!("No single, valid DMARC record covers {domain}"), fix),
        Some(DmarcPolicy::None) => warning("With the policy none, anyone can pose as your agents", fix),
        Some(policy) => ok(format!("The policy is {policy}")),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Level, *};

    fn domain() -> Domain {
        "agents.example.com".parse().unwrap()
    }

    #[test]
    fn an_mx_must_exist_have_an_address_and_lead_here() {
        let ip = |last| IpAddr::from([192, 0, 2, last]);
        let own = ("mx.example.com".parse().unwrap(), vec![ip(1)]);
        let level = |host: &str, addresses| mx(&domain(), &own, &[(host.into(), addresses)]).status;
        assert_eq!(level("alias.example.com", vec![ip(1)]), Level::Ok);
        assert_eq!(level("other.example.com", vec![ip(2)]), Level::Warning);
        assert_eq!(level("mx.example.com", vec![]), Level::Problem);
        assert_eq!(level("", vec![]), Level::Problem);
    }

    #[test]
    fn spf_must_cover_whichever_host_sends() {
        let judge = |left_out| {
            spf(&domain(), &Spf { texts: vec!["v=spf1 mx -all".into()], for_stranger: Status::Fail, left_out })
        };
        assert_eq!(judge(Some(vec![])).status, Level::Ok);
        assert_eq!(judge(None).status, Level::Warning);
        assert!(judge(Some(vec!["2001:db8::1".parse().unwrap()])).fix.unwrap().ends_with("ip6:2001:db8::1"));
    }
}
