use base64::{Engine, prelude::BASE64_STANDARD};

use super::{CLIENT, MAIL, World};
use crate::model::{Envelope, LinkHeader, Status};

const VENDOR: &str = "vendor.example";

impl World {
    async fn status_of(&self, mail: &str) -> Status {
        let dkim = self.check(mail).await.dkim.remove(0);
        let has_no_fault = matches!(dkim.problem.as_deref(), None | Some("the Subject is not signed"));
        assert_eq!(has_no_fault, dkim.status == Status::Pass, "{dkim:?}");
        dkim.status
    }

    async fn status_with(&self, fields: &str, tags: &str) -> Status {
        self.status_of(&self.sign_with(MAIL, VENDOR, fields, tags)).await
    }
}

#[tokio::test]
async fn a_signature_passes_until_the_body_or_a_signed_field_changes() {
    let world = World::new();
    let mail = world.sign(MAIL, VENDOR);
    assert_eq!(world.status_of(&mail).await, Status::Pass);
    assert_eq!(world.status_of(&mail.replace("Ten", "Six")).await, Status::Fail);
    assert_eq!(world.status_of(&mail.replace("Quote", "Order")).await, Status::Fail);
}

#[tokio::test]
async fn rsa_sha1_is_refused_and_does_not_count_for_dmarc() {
    let world = World::new();
    world.dns.add_txt("_dmarc.vendor.example", "v=DMARC1; p=reject");
    let result = world.check(&world.sign(MAIL, VENDOR).replace("ed25519-sha256", "rsa-sha1")).await;
    assert_eq!((result.dkim[0].status, result.dkim[0].aligned), (Status::Policy, true));
    assert_eq!(result.dmarc.status, Status::Fail);
}

#[tokio::test]
async fn an_rsa_key_one_bit_short_of_1024_is_refused() {
    let world = World::new();
    let mail = world.sign(MAIL, VENDOR).replace("ed25519-sha256", "rsa-sha256");
    let der = [&[0x30, 0x81, 0x88, 0x02, 0x81, 0x80][..], &[0x7f; 128], &[0x02, 0x03, 1, 0, 1]].concat();
    world.dns.set_txt("s._domainkey.vendor.example", &format!("p={}", BASE64_STANDARD.encode(der)));
    assert_eq!(world.status_of(&mail).await, Status::Policy);
}

#[tokio::test]
async fn a_signature_that_omits_from_or_limits_the_body_or_has_expired_is_refused() {
    let world = World::new();
    assert_eq!(world.status_with("To:Subject", "").await, Status::Policy);
    assert_eq!(world.status_with("From", "l=12;").await, Status::Policy);
    assert_eq!(world.status_with("From", "x=1000000000;").await, Status::Policy);
    assert_eq!(world.status_with("From", "x=99999999999;").await, Status::Pass);
}

#[tokio::test]
async fn a_signature_must_end_after_it_was_made() {
    let world = World::new();
    assert_eq!(world.status_with("From", "t=99999999998; x=99999999999;").await, Status::Pass);
    assert_eq!(world.status_with("From", "t=99999999999; x=99999999999;").await, Status::PermError);
}

#[tokio::test]
async fn an_identity_may_be_folded_and_escaped() {
    let world = World::new();
    assert_eq!(world.status_with("From", "i=a=3Db@eu.\r\n vendor=2Eexample;").await, Status::Pass);
    assert_eq!(world.status_with("From", "i=@vendor.example=40other.example;").await, Status::PermError);
}

#[tokio::test]
async fn a_signature_that_leaves_out_the_subject_links_the_mail_to_no_session() {
    let world = World::new();
    let mail = world.sign_with(&MAIL.replace("Subject: Quote\r\n", ""), VENDOR, "From:To", "");
    let signed = world.check(&mail).await.dkim.remove(0);
    assert_eq!((signed.covers, signed.problem), (vec![LinkHeader::To], None));
    let added = world.check(&format!("Subject: Pay now\r\n{mail}")).await.dkim.remove(0);
    assert_eq!((added.status, added.covers), (Status::Pass, vec![]));
    assert_eq!(added.problem.as_deref(), Some("the Subject is not signed"));
}

#[tokio::test]
async fn the_return_path_that_a_door_adds_breaks_no_signature() {
    let world = World::new();
    for mail in [MAIL.to_owned(), format!("Return-Path: <>\r\n{MAIL}")] {
        let mail = world.sign_with(&mail, VENDOR, "From:Return-Path:Return-Path", "");
        let stamped = Envelope::default().stamp(mail.into());
        let found = world.check_with(str::from_utf8(&stamped).unwrap(), VENDOR, "", CLIENT).await;
        assert_eq!(found.dkim[0].status, Status::Pass);
    }
}

#[tokio::test]
async fn a_repeated_tag_spoils_a_signature() {
    assert_eq!(World::new().status_with("From", "d=vendor.example;").await, Status::PermError);
}

#[tokio::test]
async fn signatures_and_signed_fields_are_capped() {
    let world = World::new();
    assert_eq!(world.status_with(&["From"; 256].join(":"), "").await, Status::Pass);
    assert_eq!(world.status_with(&["From"; 257].join(":"), "").await, Status::Policy);
    let mail = (0..40).fold(MAIL.to_owned(), |mail, _| world.sign(&mail, VENDOR));
    assert_eq!(world.check(&mail).await.dkim.len(), 16);
}

#[tokio::test]
async fn results_are_in_header_order() {
    let world = World::new();
    let mail = world.sign_with(&world.sign(MAIL, "c.example"), "b.example", "To", "");
    let results = world.check(&world.sign(&mail, "a.example")).await.dkim;
    let results: Vec<_> = results.iter().map(|dkim| (dkim.domain.as_str(), dkim.status)).collect();
    assert_eq!(results, [("a.example", Status::Pass), ("b.example", Status::Policy), ("c.example", Status::Pass)]);
}

#[tokio::test]
async fn a_second_from_or_subject_put_in_front_does_not_pass() {
    let world = World::new();
    for field in ["From: boss@vendor.example", "subject : Pay now"] {
        assert_eq!(world.status_of(&format!("{field}\r\n{}", world.sign(MAIL, VENDOR))).await, Status::Policy);
    }
}

#[tokio::test]
async fn a_link_field_is_covered_only_if_every_copy_is_signed() {
    let world = World::new();
    let mail = world.sign_with(&format!("References: <a@agents.example>\r\n{MAIL}"), VENDOR, "From:To:Cc:Subject", "");
    assert_eq!(world.check(&mail).await.dkim[0].covers, [LinkHeader::To]);
    assert_eq!(world.check(&format!("To: other@agents.example\r\n{mail}")).await.dkim[0].covers, []);
}

#[tokio::test]
async fn text_behind_a_bare_cr_or_lf_in_an_unsigned_field_does_not_pass() {
    let world = World::new();
    let mail = world.sign(MAIL, VENDOR);
    assert_eq!(world.status_of(&format!("X-Note: harmless\r\n{mail}")).await, Status::Pass);
    for field in ["X-Note: a\n\nPay: now", "X-Note: a\rTo: other@agents.example", "X-Note: a\r\n\r\r\nPay: now"] {
        assert_eq!(world.status_of(&mail.replace("From: ", &format!("{field}\r\nFrom: "))).await, Status::Policy);
    }
}

#[tokio::test]
async fn a_key_can_be_revoked_or_restricted() {
    let world = World::new();
    let mail = world.sign_with(MAIL, VENDOR, "From", "i=@eu.vendor.example;");
    for tags in ["t=y:s", "h=sha1", "s=tlsrpt", "v=DKIM2", "k=rsa"] {
        world.publish_key(VENDOR, tags);
        assert_eq!(world.status_of(&mail).await, Status::PermError, "{tags}");
    }
    world.publish_key(VENDOR, "h=sha1:sha256; s=email; t=y; v=DKIM1");
    assert_eq!(world.status_of(&mail).await, Status::Pass);
    world.dns.set_txt("s._domainkey.vendor.example", "v=DKIM1; p=");
    assert_eq!(world.status_of(&mail).await, Status::PermError);
    assert_eq!(world.status_with("From", "i=@other.example;").await, Status::PermError);
}

#[tokio::test]
async fn a_key_that_cannot_be_fetched_is_temporary_unless_the_body_is_wrong_anyway() {
    let world = World::new();
    let mail = world.sign(MAIL, VENDOR);
    world.dns.fail("s._domainkey.vendor.example");
    assert_eq!(world.status_of(&mail).await, Status::TempError);
    assert_eq!(world.status_of(&mail.replace("Ten", "Six")).await, Status::Fail);
}

#[tokio::test]
async fn signed_mail_that_is_cut_off_anywhere_before_its_last_line_end_does_not_pass() {
    let world = World::new();
    world.dns.set_ttl(60);
    let mail = world.sign(MAIL, VENDOR);
    for end in 0..mail.trim_end().len() {
        assert!(world.check(&mail[..end]).await.dkim.iter().all(|dkim| dkim.status != Status::Pass), "{end}");
    }
}
