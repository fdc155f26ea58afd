//! The DKIM-Signature field (RFC 6376 section 3.5), and what we refuse on reading it alone.

use mail_auth::{common::crypto::Algorithm, dkim::Canonicalization};

use super::{
    Claim, Problem,
    header::{Field, Header},
};
use crate::{
    auth::tags,
    model::{Domain, Status},
};

const MAX_SIGNED_FIELDS: usize = 256;

/// A well-formed signature with a strong algorithm, over From and the whole body.
pub struct Signature<'a> {
    pub domain: &'a Domain,
    pub selector: &'a str,
    pub algorithm: Algorithm,
    /// Whether `i=` names a subdomain of `d=`, which a key can forbid.
    pub for_subdomain: bool,
    pub expires: Option<u64>,
    pub body_form: Canonicalization,
    pub body_hash: Vec<u8>,
    pub bytes: Vec<u8>,
    header_form: Canonicalization,
    names: Vec<&'a str>,
    field: Field<'a>,
}

fn malformed(why: &'static str) -> Problem {
    Problem(Status::PermError, why)
}

fn form(name: &str) -> Result<Canonicalization, Problem> {
    match name.to_ascii_lowercase().as_str() {
        "simple" => Ok(Canonicalization::Simple),
        "relaxed" => Ok(Canonicalization::Relaxed),
        _ => Err(malformed("the canonicalisation is unknown")),
    }
}

impl<'a> Signature<'a> {
    /// RFC 6376 section 6.1.1.
    pub fn parse(claim: &'a Claim) -> Result<Self, Problem> {
        let tags = &claim.tags;
        if !tags.is_well_formed() {
            return Err(malformed("the signature has a repeated or broken tag"));
        }
        if tags.get("v") != Some("1") || tags.lists("q", "dns/txt") == Some(false) {
            return Err(malformed("the signature's version or query method is unknown"));
        }
        let algorithm = match tags.get("a").unwrap_or_default().to_ascii_lowercase().as_str() {
            "rsa-sha256" => Algorithm::RsaSha256,
            "ed25519-sha256" => Algorithm::Ed25519Sha256,
            // RFC 8301 section 3.1.
            "rsa-sha1" => return Err(Problem(Status::Policy, "rsa-sha1 is too weak")),
            _ => return Err(malformed("the algorithm is unknown")),
        };
        // RFC 6376 section 8.2: anyone could add to such a body.
        if tags.get("l").is_some() {
            return Err(Problem(Status::Policy, "the signature covers only a part of the body (l=)"));
        }
        let (Some(domain), Some(selector), Some(names), Some(body_hash), Some(bytes)) =
            (&claim.domain, claim.selector, tags.get("h"), tags.bytes("bh"), tags.bytes("b"))
        else {
            return Err(malformed("the signature lacks a valid d=, s=, h=, bh= or b="));
        };
        let names: Vec<_> = tags::items(names).take(MAX_SIGNED_FIELDS + 1).collect();
        if names.len() > MAX_SIGNED_FIELDS {
            return Err(Problem(Status::Policy, "the signature names too many fields"));
        }
        if tags.lists("h", "from") != Some(true) {
            return Err(Problem(Status::Policy, "the signature does not cover From"));
        }
        let identity = tags.quoted_printable("i").map(|identity| {
            let host = identity.rsplit_once('@').and_then(|(_, host)| host.parse::<Domain>().ok());
            host.filter(|host| host.is_within(domain)).ok_or(malformed("i= is not within d="))
        });
        let expires: Option<u64> =
            tags.get("x").map(str::parse).transpose().map_err(|_| malformed("x= is not a time"))?;
        if expires.is_some_and(|expires| tags.get("t").and_then(|made| made.parse().ok()) >= Some(expires)) {
            return Err(malformed("x= is not after t="));
        }
        let forms = tags.get("c").unwrap_or("simple");
        let (header_form, body_form) = forms.split_once('/').unwrap_or((forms, "simple"));
        Ok(Self {
            domain,
            selector,
            algorithm,
            for_subdomain: identity.transpose()?.is_some_and(|host| host != *domain),
            expires,
            body_form: form(body_form)?,
            body_hash,
            bytes,
            header_form: form(header_form)?,
            names,
            field: claim.field,
        })
    }

    pub fn times_signed(&self, name: &str) -> usize {
        self.names.iter().filter(|signed| signed.eq_ignore_ascii_case(name)).count()
    }

    /// The signed fields, then this one without its `b=` value and final CRLF (RFC 6376 section 3.7).
    pub fn signed_text(&self, header: &Header) -> Vec<u8> {
        let value = self.field.value.strip_suffix(b"\r\n").unwrap_or(self.field.value);
        let tags = value.split(|&byte| byte == b';').map(|tag| {
            let name = tag.split_inclusive(|&byte| byte == b'=').next().unwrap_or(tag);
            if name.strip_suffix(b"=").is_some_and(|name| name.trim_ascii() == b"b") { name } else { tag }
        });
        let unsigned = tags.collect::<Vec<_>>().join(&b';');
        let mut text = header.canonical(&self.names, self.header_form);
        self.header_form.canonicalize_headers([(self.field.name, unsigned.as_slice())].into_iter(), &mut text);
        text
    }
}
