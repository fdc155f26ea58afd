//! DKIM (RFC 6376, with RFC 8301 and RFC 8463). A signature passes only if it vouches for the whole message.

mod body;
mod header;
mod key;
mod sign;
mod signature;

use futures_util::future::join_all;

pub use sign::{SignError, Signer, generate_key};

use self::{body::Body, header::Header, key::Key, signature::Signature};
use super::{dns::Lookups, tags::Tags};
use crate::model::{Dkim, Domain, LinkHeader, Status, Time};

/// Later signatures are ignored. Real mail has up to four or five.
const MAX_SIGNATURES: usize = 16;

/// Fields that say who wrote a message and what it says. A copy put in front of the signed one is what
/// most readers would show (RFC 6376 section 8.15).
const SINGLE_FIELDS: [&str; 4] = ["from", "subject", "content-type", "content-transfer-encoding"];

/// Why a signature does not pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Problem(Status, &'static str);

/// One DKIM-Signature field, read as far as it can be.
struct Claim<'a> {
    domain: Option<Domain>,
    selector: Option<&'a str>,
    field: header::Field<'a>,
    tags: Tags<'a>,
}

/// A message and the signatures on it.
pub(super) struct Signed<'a> {
    header: Header<'a>,
    body: Body<'a>,
    claims: Vec<Claim<'a>>,
}

impl<'a> Signed<'a> {
    pub fn read(raw: &'a [u8]) -> Self {
        let (header, body) = Header::split(raw);
        let claim = |field: header::Field<'a>| {
            let tags = Tags::read(str::from_utf8(field.value).unwrap_or_default());
            let domain = tags.get("d").and_then(|domain| domain.parse().ok());
            Claim { domain, selector: tags.get("s").filter(|selector| is_selector(selector)), field, tags }
        };
        let claims = header.named("dkim-signature").take(MAX_SIGNATURES).map(claim).collect();
        Self { header, body: Body::new(body), claims }
    }

    /// The domain that each signature names, in header order.
    pub fn domains(&self) -> impl Iterator<Item = Option<&Domain>> {
        self.claims.iter().map(|claim| claim.domain.as_ref())
    }

    /// One result for each signature, in header order, with `aligned` still to be set.
    pub async fn verify(&self, dns: Lookups<'_>, now: Time) -> Vec<Dkim> {
        join_all(self.claims.iter().map(|claim| self.report(claim, dns, now))).await
    }

    async fn report(&self, claim: &Claim<'_>, dns: Lookups<'_>, now: Time) -> Dkim {
        let (covers, outcome) = match Signature::parse(claim) {
            Ok(signature) => (self.covered_links(&signature), self.check(&signature, dns, now).await),
            Err(problem) => (Ok(Vec::new()), Err(problem)),
        };
        let problem = outcome.err().map(|problem| problem.1).or(covers.as_ref().err().copied());
        Dkim {
            status: outcome.map_or_else(|problem| problem.0, |()| Status::Pass),
            domain: claim.domain.as_ref().map_or("", Domain::as_str).to_owned(),
            selector: claim.selector.unwrap_or_default().to_owned(),
            aligned: false,
            covers: covers.unwrap_or_default(),
            problem: problem.map(str::to_owned),
        }
    }

    /// A field counts only if every copy of it is signed.
    fn covered_links(&self, signature: &Signature) -> Result<Vec<LinkHeader>, &'static str> {
        // Whoever has a copy of the mail could write there, and an agent would read it as the vendor's.
        if signature.times_signed("subject") == 0 && self.header.named("subject").next().is_some() {
            return Err("the Subject is not signed");
        }
        let is_covered = |name| (1..=signature.times_signed(name)).contains(&self.header.named(name).count());
        Ok(LinkHeader::ALL.iter().copied().filter(|link| is_covered(link.as_str())).collect())
    }

    /// The cheap refusals come first and the body last, so that a forgery costs little.
    async fn check(&self, signature: &Signature<'_>, dns: Lookups<'_>, now: Time) -> Result<(), Problem> {
        let has_unsigned_copy = |name| (1..self.header.named(name).count()).contains(&signature.times_signed(name));
        if signature.expires.is_some_and(|expires| expires < now.seconds()) {
            return Err(Problem(Status::Policy, "the signature has expired"));
        }
        if !self.header.is_well_formed() {
            return Err(Problem(Status::Policy, "the header has a bare CR or LF, or a line that is no field"));
        }
        if SINGLE_FIELDS.into_iter().any(has_unsigned_copy) {
            return Err(Problem(Status::Policy, "a signed field has a second, unsigned copy"));
        }
        let Ok(key) = dns.txt(&key_name(signature.selector, signature.domain), Key::read).await else {
            // No key could repair a changed body, so that is no reason to try again later.
            self.check_body(signature)?;
            return Err(Problem(Status::TempError, "the key could not be looked up"));
        };
        let key = key.as_ref().as_ref().map_err(|problem| *problem)?;
        key.verify(signature, &signature.signed_text(&self.header))?;
        self.check_body(signature)
    }

    fn check_body(&self, signature: &Signature) -> Result<(), Problem> {
        if self.body.hash(signature.body_form) == signature.body_hash {
            Ok(())
        } else {
            Err(Problem(Status::Fail, "the body was changed after signing"))
        }
    }
}

fn key_name(selector: &str, domain: &Domain) -> String {
    [selector, "._domainkey.", domain.as_str()].concat()
}

/// RFC 6376 section 3.1, and the underscores that real selectors have.
fn is_selector(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    text.len() <= 253 && text.split('.').all(is_label)
}
