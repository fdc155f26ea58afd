//! Who really sent a message: DKIM, SPF and DMARC over DNS. Also signs our own mail.

mod dkim;
mod dmarc;
mod dns;
mod spf;
mod tags;
#[cfg(test)]
mod tests;

use futures_util::future::join3;

pub use dkim::{SignError, Signer, generate_key};
pub use dns::{DnsFailure, Resolver};

use crate::{
    config::{self, ConfigError},
    model::{Authentication, Domain, Envelope, Providers, Spf, Status, Time},
};

pub struct Authenticator {
    resolver: Resolver,
}

impl Authenticator {
    pub fn new(config: &config::Dns) -> Result<Self, ConfigError> {
        Ok(Self { resolver: Resolver::new(config)? })
    }

    /// Checks `raw`, the bytes as they crossed the wire. `from` is the domain of its single From mailbox.
    ///
    /// All look-ups share one deadline; a check that still needs DNS after it gives `temperror`.
    pub async fn authenticate(
        &self,
        raw: &[u8],
        envelope: &Envelope,
        from: Option<&Domain>,
        providers: &Providers,
    ) -> Authentication {
        let dns = self.resolver.lookups();
        let signed = dkim::Signed::read(envelope.unstamp(raw));
        let sender = spf::Sender::of(envelope);
        let sender_domain = sender.as_ref().map(spf::Sender::domain);
        let check_spf = async {
            match (&sender, envelope.ip) {
                (Some(sender), Some(ip)) => spf::check(dns, ip, sender).await,
                _ => Status::None,
            }
        };
        // Alignment depends on names alone, so it need not wait for the checks.
        let identities = signed.domains().chain([sender_domain]).collect();
        let (mut dkim, status, alignment) =
            join3(signed.verify(dns, Time::now()), check_spf, dmarc::align(dns, from, identities, providers)).await;
        let mut spf = Spf { status, domain: sender_domain.map(|domain| domain.as_str().to_owned()), aligned: false };
        let dmarc = alignment.conclude(&mut dkim, &mut spf);
        Authentication { spf, dkim, dmarc }
    }
}
