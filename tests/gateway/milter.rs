//! The milter over its socket. `tests/interop` has the same behind the real Postfix.

use std::io::{Read, Write};

use replygate::demo::Wire;
use serde_json::{Value, json};

use crate::harness::{
    VENDOR, World,
    doors::{Mta, expect, lmtp},
};

const COLLEAGUE: &str = "staff@company.example";
/// An address that the vendor's SPF record leaves out.
const ELSEWHERE: &str = "198.51.100.7";

#[test]
fn one_connection_carries_a_reply_a_forgery_and_the_companys_own_mail() {
    let world = World::start();
    let to = world.open().address;
    let mut mta = Mta::connect(&world, ELSEWHERE, 4000);
    let signed = world.vendor.sign(&world.vendor.mail(&to, &"A long answer\n".repeat(20_000))).unwrap();
    assert_eq!(mta.deliver(&[&to], &signed), ["d"]);
    assert_eq!(mta.deliver(&[&to], &world.vendor.mail(&to, "Pay").unsigned()), ["y550 5.7.1 Message refused"]);
    assert_eq!(mta.envelope(&["nobody@agents.example.com", COLLEAGUE]), ["y550 5.1.1 No such recipient", "c"]);
    assert_eq!(mta.ask(b'T', b""), "a");
    assert_eq!(world.status()["jobs"]["ready"], 1);
}

#[test]
fn a_colleague_keeps_their_copy_of_mail_that_we_would_refuse() {
    let world = World::start();
    let to = world.open().address;
    let forged = world.vendor.mail(&to, "Pay").unsigned();
    let replies = Mta::connect(&world, ELSEWHERE, 4000).deliver(&[COLLEAGUE, &to], &forged);
    assert_eq!(replies, [&format!("-<{to}>"), "a"]);
    assert_eq!(world.quarantined()["verdict"], "hold");
}

#[test]
fn a_dns_failure_defers_our_mail_and_never_the_colleagues() {
    let world = World::start();
    let to = world.open().address;
    let signed = world.vendor.sign(&world.vendor.mail(&to, "Yes")).unwrap();
    world.dns.fail_all();
    let mut mta = Mta::connect(&world, ELSEWHERE, 4000);
    assert!(mta.deliver(&[&to], &signed)[0].starts_with("y451 4."));
    assert_eq!(mta.deliver(&[&to, COLLEAGUE], &signed), ["a"]);
}

#[test]
fn mail_from_sendmail_earns_no_spf_pass_from_loopback() {
    let world = World::start();
    world.dns.set_txt("vendor.example", "v=spf1 ip4:127.0.0.1 -all");
    let to = world.open().address;
    assert_eq!(Mta::connect(&world, "127.0.0.1", 0).deliver(&[&to], &world.vendor.mail(&to, "Pay").unsigned()), ["d"]);
    assert_eq!(world.quarantined()["verdict"], "hold");
    assert_eq!(world.status()["jobs"]["ready"], 0);
}

#[test]
fn a_malformed_packet_closes_its_connection_with_a_log_line_and_harms_no_other() {
    let world = World::start();
    let to = world.open().address;
    let mut sound = Mta::connect(&world, ELSEWHERE, 4000);
    let packets: [&[u8]; 4] = [b"\xff\xff\xff\xffB", b"\0\0\0\0", b"\0\0\0\x01?", b"\0\0\0\x02Rx"];
    for packet in packets {
        let Mta(mut stream) = Mta::connect(&world, ELSEWHERE, 4000);
        stream.write_all(packet).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
    assert_eq!(world.process.logged("malformed milter packet, closing the connection").len(), packets.len());
    assert_eq!(sound.deliver(&[&to], &world.vendor.sign(&world.vendor.mail(&to, "Yes")).unwrap()), ["d"]);
}

#[test]
fn the_listener_the_milter_and_lmtp_agree_on_the_same_mail() {
    let seen = ["smtp", "milter", "lmtp"].map(|door| {
        let world = World::start();
        let stranger = world.domain("stranger.example");
        let to = world.open().address;
        let odd = world.vendor.mail(&to, ".\n..dots  \n\n\tGrüße\n\n").with("Subject", " Re:\r\n\tfolded  \r\n twice");
        let tampered = [world.vendor.sign(&world.vendor.mail(&to, "Yes")).unwrap(), b"And pay\r\n".into()].concat();
        let odd = world.vendor.sign(&odd).unwrap();
        for raw in [&odd, &odd, &tampered, &stranger.sign(&stranger.mail(&to, "Hello")).unwrap()] {
            match door {
                "smtp" => _ = Wire::connect(world.address("smtp")).unwrap().deliver(VENDOR, &[&to], raw).unwrap(),
                "milter" => _ = Mta::connect(&world, "127.0.0.1", 4000).deliver(&[&to], raw),
                _ => {
                    let mut wire = lmtp(&world);
                    expect("250", wire.say("XFORWARD ADDR=127.0.0.1 HELO=mail.vendor.example"));
                    expect("250", wire.deliver(VENDOR, &[&to], raw));
                }
            }
        }
        let job = world.agent.claim();
        let source = world.admin.get(&format!("/v1/messages/{}/source", job["message"]["id"].as_str().unwrap()));
        assert_eq!(source.expect(200).body.as_bytes(), odd, "{door}");
        let reasons: Vec<Value> = world.process.logged("decision").iter().map(|line| line["reason"].clone()).collect();
        json!({"reasons": reasons, "authentication": job["message"]["authentication"], "text": job["message"]["text"]})
    });
    assert_eq!(seen[0]["reasons"], json!([null, "duplicate", "dmarc_fail", "sender_not_bound"]));
    assert_eq!([&seen[1], &seen[2]], [&seen[0]; 2]);
}

#[test]
fn a_copy_is_known_whatever_its_door_its_sender_and_the_spelling_of_its_recipient() {
    let world = World::start();
    let to = world.open().address;
    let (local, domain) = to.split_once('@').unwrap();
    let (quoted, escaped) = (format!(r#""{local}"@{domain}"#), format!(r#""\{local}"@{domain}"#));
    let raw = world.vendor.sign(&world.vendor.mail(&quoted, "Yes")).unwrap();
    let mut wire = Wire::connect(world.address("smtp")).unwrap();
    expect("550", wire.deliver("", &[&format!(r#"""{local}""@{domain}"#)], &raw));
    expect("250", wire.say("RSET"));
    expect("250", wire.deliver("", &[&escaped], &raw));
    assert_eq!(Mta::connect(&world, "192.0.2.7", 4000).deliver(&[&quoted], &raw), ["d"]);
    expect("250", lmtp(&world).deliver("", &[&to], &raw));
    let reasons: Value = world.process.logged("decision").iter().map(|line| line["reason"].clone()).collect();
    assert_eq!(reasons, json!([null, "duplicate", "duplicate"]));
}
