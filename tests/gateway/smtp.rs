//! The SMTP listener over real sockets.

use replygate::demo::Wire;

use crate::harness::{
    PLAIN_ADDRESS, Site, VENDOR, World,
    doors::{Certificate, TLS_SETTINGS, begin_data, expect, tcp},
};

#[test]
fn a_pipelined_reply_over_ipv6_becomes_a_job_and_nothing_is_relayed() {
    let world = World::with("listen.smtp = '[::1]:0'");
    let session = world.open();
    let mut wire = Wire::over(tcp(world.address("smtp")));
    expect("220 agents.example.com ESMTP", wire.reply());
    let offered = expect("250-", wire.say("EHLO mail.vendor.example"));
    for extension in ["PIPELINING", "SIZE 26214400", "8BITMIME", "SMTPUTF8", "ENHANCEDSTATUSCODES"] {
        assert!(offered.contains(extension), "{offered}");
    }
    let recipients = ["staff@company.example", "nobody@agents.example.com", &session.address];
    let recipients = recipients.map(|to| format!("RCPT TO:<{to}>\r\n")).concat();
    wire.send(format!("MAIL FROM:<{VENDOR}>\r\n{recipients}DATA\r\n")).unwrap();
    for start in ["250", "550 5.7.1", "550 5.1.1", "250", "354"] {
        expect(start, wire.reply());
    }
    wire.send(world.vendor.sign(&world.vendor.mail(&session.address, "Grüße")).unwrap()).unwrap();
    expect("250", wire.say(".\r\nQUIT"));
    expect("221", wire.reply());
    assert_eq!(world.agent.claim()["message"]["text"].as_str().unwrap().trim(), "Grüße");
}

#[test]
fn replies_tell_a_sender_nothing_about_sessions_or_bindings() {
    let world = World::start();
    let to = world.open().address;
    let mail = world.vendor.mail(&to, "Yes");
    let queued = world.deliver_signed(&world.vendor, &to, &mail);
    let duplicate = world.deliver_signed(&world.vendor, &to, &mail);
    let held = world.deliver("Postmaster", &mail.unsigned());
    assert_eq!([&queued, &duplicate, &held], ["250 2.0.0 Accepted"; 3]);

    let stranger = world.domain("stranger.example");
    let forged = world.deliver(&to, &world.vendor.mail(&to, "Pay").unsigned());
    let unbound = world.deliver_signed(&stranger, &to, &stranger.mail(&to, "Pay"));
    let no_session = world.deliver_signed(&stranger, PLAIN_ADDRESS, &stranger.mail(PLAIN_ADDRESS, "Pay"));
    assert_eq!([&forged, &unbound, &no_session], ["550 5.7.1 Message refused"; 3]);
}

#[test]
fn the_null_sender_helps_to_tell_an_absence_notice_from_a_person() {
    let world = World::start();
    for (sender, kind) in [("", "auto_reply"), (VENDOR, "reply")] {
        let to = world.open().address;
        let signed = world.vendor.sign(&world.vendor.mail(&to, "Back in May.").with("Subject", "Out of office"));
        expect("250", Wire::connect(world.address("smtp")).unwrap().deliver(sender, &[&to], &signed.unwrap()));
        let job = world.agent.claim();
        assert_eq!([&job["kind"], &job["message"]["kind"]], [kind; 2]);
    }
}

#[test]
fn commands_sent_before_the_tls_handshake_are_thrown_away() {
    let site = Site::new(TLS_SETTINGS);
    let certificate = Certificate::install(&site);
    let world = site.start();
    let to = world.open().address;
    let mut wire = Wire::connect(world.address("smtp")).unwrap();
    expect("220", wire.say("STARTTLS\r\nEHLO injected.example\r\nMAIL FROM:<injected@stranger.example>"));

    let mut wire = Wire::over(certificate.encrypt(wire.into_stream()));
    expect("503", wire.say(&format!("RCPT TO:<{to}>")));
    assert!(!expect("250", wire.say("EHLO mail.vendor.example")).contains("STARTTLS"));
    expect("250", wire.deliver(VENDOR, &[&to], &world.vendor.sign(&world.vendor.mail(&to, "Yes")).unwrap()));
    assert_eq!(world.agent.claim()["kind"], "reply");
}

#[test]
fn a_bare_line_end_smuggles_no_second_message_and_hides_nothing_behind_a_signature() {
    let world = World::start();
    let to = world.open().address;
    let signed = || world.vendor.sign(&world.vendor.mail(&to, "Yes")).unwrap();
    let ends = ["\n.\n", "\n.\r\n", "\r.\r", ".\n", ".\r\r\n"];
    for end in ends {
        let mut wire = begin_data(&world, &to);
        let second = format!("{end}MAIL FROM:<{VENDOR}>\r\nRCPT TO:<{to}>\r\nDATA\r\n");
        wire.send([signed(), second.into(), signed()].concat()).unwrap();
        expect("550", wire.say("."));
        expect("221", wire.say("QUIT"));
    }
    assert_eq!(world.status()["quarantine"]["rejected"], ends.len());
    assert_eq!(world.status()["jobs"]["ready"], 0);
}

#[test]
fn a_message_of_exactly_the_limit_is_taken_from_the_null_sender_too() {
    let (world, to) = (World::with("limits.message_bytes = 100000"), "postmaster@agents.example.com");
    let mut raw = world.vendor.mail(to, &"Just fine\n".repeat(10_000)).unsigned();
    raw.splice(99_996.., *b"xx\r\n");
    for sender in [VENDOR, ""] {
        expect("250", Wire::connect(world.address("smtp")).unwrap().deliver(sender, &[to], &raw));
    }
}

#[test]
fn a_message_over_the_limit_is_refused_and_the_connection_takes_the_next() {
    let world = World::with("limits.message_bytes = 100000");
    let to = world.open().address;
    let mut wire = Wire::connect(world.address("smtp")).unwrap();
    expect("552 5.3.4", wire.say(&format!("MAIL FROM:<{VENDOR}> SIZE=100001")));
    expect(
        "552 5.3.4",
        wire.deliver(VENDOR, &[&to], &world.vendor.mail(&to, &"Too long\n".repeat(300_000)).unsigned()),
    );
    let fits = world.vendor.sign(&world.vendor.mail(&to, &".Just fine\n".repeat(8000))).unwrap();
    expect("250", wire.deliver(VENDOR, &[&to], &fits));
    assert_eq!(world.agent.claim_all().len(), 1);
}

#[test]
fn a_client_at_its_cap_is_turned_away_until_it_frees_a_connection() {
    let world = World::with("limits.connections_per_client = 2");
    let mut open = [(); 2].map(|()| Wire::connect(world.address("smtp")).unwrap());
    expect("421 4.7.0", Wire::over(tcp(world.address("smtp"))).reply());
    expect("221", open[0].say("QUIT"));
    expect("220", Wire::over(tcp(world.address("smtp"))).reply());
}

#[test]
fn a_silent_client_is_timed_out_and_half_a_message_is_not_kept() {
    let world = World::with("limits.idle = '3s'");
    let mut wire = begin_data(&world, "postmaster");
    wire.send("Subject: Half\r\n\r\n").unwrap();
    expect("421 4.4.2", wire.reply());
    assert_eq!(world.status()["quarantine"]["held"], 0);
}

#[test]
fn a_listed_load_balancer_names_the_client_that_spf_judges() {
    let world = World::with("listen.proxy_from = ['127.0.0.0/8']");
    let to = world.open().address;
    for (client, reply) in [("192.0.2.7", "250"), ("198.51.100.7", "550")] {
        let mut wire = Wire::over(tcp(world.address("smtp")));
        expect("220", wire.say(&format!("PROXY TCP4 {client} 127.0.0.1 4000 25")));
        expect("250", wire.say("EHLO mail.vendor.example"));
        expect(reply, wire.deliver(VENDOR, &[&to], &world.vendor.mail(&to, "Yes").unsigned()));
    }
    assert!(Wire::over(tcp(world.address("smtp"))).say("EHLO no-header.example").is_err());
}

#[test]
fn nobody_else_can_name_another_client() {
    let world = World::with("listen.proxy_from = ['192.0.2.1']");
    let to = world.open().address;
    let mut wire = Wire::connect(world.address("smtp")).unwrap();
    expect("500", wire.say("PROXY TCP4 192.0.2.7 127.0.0.1 4000 25"));
    expect("502", wire.say("XFORWARD ADDR=192.0.2.7"));
    expect("550", wire.deliver(VENDOR, &[&to], &world.vendor.mail(&to, "Yes").unsigned()));
}
