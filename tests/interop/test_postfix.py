"""The installed gateway beside Debian's chrooted Postfix, wired by the lines that `init` printed."""

import email
import email.policy
import json
import random
import re
import smtplib
import ssl
import statistics
import time

import dkim
import pytest
from postfix import COLLEAGUE, STRANGER_IP, VENDOR_IP, Host, certificate, swaks
from world import DOMAIN, OPERATOR, PATIENCE, VENDOR, eventually, mail, signed

BOUNCE = "non-delivery notification"
SIMPLE = {"canonicalize": (b"simple", b"simple")}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("postfix"))
    with host.machine:
        host.set_up()
        certificate(host.machine.path("/etc/replygate"))
        host.machine.shell("cd /etc/replygate; chgrp replygate key.pem; chmod 640 key.pem")
        tls = '[tls]\ncertificate = "cert.pem"\nkey = "key.pem"'
        host.edit({"# operators": "operators", "# [tls]": tls, "[listen]": '[listen]\nsubmissions = "127.0.0.1:2465"'})
        yield host


@pytest.fixture
def host(installed, request):
    """After every test: nothing is stuck, nothing unexpected was delivered, and Postfix has bounced nothing."""
    start = len(installed.mail_log())
    yield installed
    log = installed.mail_log()[start:]
    print(log, (installed.folder / "log").read_text())
    installed.settle()
    assert installed.relayed.empty()
    assert installed.mail_log()[start:].count(BOUNCE) == ("missing_mailbox" in request.node.name)
    assert installed.claim(0) is None


def awkward(to):
    """Simple canonicalisation breaks if any byte of this changes."""
    head = bytes(mail(to, Cc=COLLEAGUE)).split(b"\r\nSubject:")[0]
    head += f"\r\nSubject:No space,\r\n\t  folded  \r\nMessage-ID:   <{time.time_ns()}@vendor.example>\r\n".encode()
    head += b"MIME-Version: 1.0\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: 8bit\r\n"
    return head + "\r\nZehn € \r\n.\r\n..dots\r\n\r\n \r\n".encode()


def without_trace(envelope):
    """A delivered message, less what Postfix and OpenDKIM put in front of it."""
    return re.sub(rb"\A((Received|Authentication-Results):.*\n([ \t].*\n)*)+", b"", envelope.original_content)


def parsed(envelope):
    return email.message_from_bytes(envelope.original_content, policy=email.policy.default)


def test_the_printed_lines_keep_the_admins_settings_and_can_run_twice(host):
    before = host.machine.run("postconf", "-n")
    for kept in ("unix:opendkim/socket {", f"company.example {DOMAIN}", f"{OPERATOR}=ok }} inline:", "smtp:[192"):
        assert kept in before
    host.machine.shell(host.lines)
    assert host.machine.run("postconf", "-n") == before
    assert host.machine.run("postconf", "-Fh", "smtp/inet/chroot", "replygate/unix/chroot").split() == ["y", "y"]


def test_only_postfix_can_open_the_sockets_and_only_the_service_can_read_the_key(host):
    found = host.machine.shell("stat -c '%U:%G %a' /var/spool/postfix/replygate/* /etc/replygate/dkim.pem")
    assert found.splitlines() == ["replygate:postfix 660", "replygate:postfix 660", "root:replygate 640"]


def test_doctor_asks_for_the_lines_until_they_have_run(host):
    failed = {check["name"] for check in host.before["checks"] if check["status"] == "problem"}
    assert failed == {"postfix milter", "postfix accepts", "postfix transport"}
    assert host.before["postfix"].strip() == host.lines.strip()
    assert {check["status"] for check in json.loads(host.cli("doctor", "--json"))["checks"]} == {"ok"}


@pytest.mark.parametrize(
    ("setting", "check"),
    [
        (f"mydestination = localhost, {DOMAIN}", "postfix domain"),
        (f"virtual_mailbox_maps = inline:{{ {DOMAIN}=ok }}", "postfix domain"),
        (f"virtual_alias_maps = inline:{{ @{DOMAIN}={COLLEAGUE} }}", "postfix domain"),
        ("transport_maps = static:smtp:[192.0.2.25]", "postfix transport"),
        ("message_size_limit = 0", "postfix size"),
    ],
)
def test_doctor_reads_the_instance_that_mail_config_names(host, setting, check):
    host.machine.shell(
        f"mkdir -p /etc/postfix-2; cd /etc/postfix-2; cp -p ../postfix/*.cf .; echo '{setting}' >> main.cf;"
        "touch -d yesterday main.cf"
    )
    report = host.machine.run("env", "MAIL_CONFIG=/etc/postfix-2", "replygate", "doctor", "--json", status=1)
    assert [each["name"] for each in json.loads(report)["checks"] if each["status"] == "problem"] == [check]


def test_init_refuses_a_domain_where_postfix_delivers_peoples_mail(host):
    host.machine.run("replygate", "init", "--domain", "mx.example.com", "--dir", "/var/tmp/refused", status=2)
    assert not host.machine.path("/var/tmp/refused").exists()


def test_a_signed_reply_becomes_one_job_even_when_it_comes_twice(host):
    address = host.open()["address"]
    raw = signed(mail(address))
    with host.connect(STRANGER_IP) as client:
        for _ in range(2):
            client.sendmail(VENDOR, [address], raw)
    assert host.only_job()["message"]["text"].strip() == "Ten euros a seat."
    assert [line["door"] for line in host.logged("decision")[-2:]] == ["milter", "milter"]


def test_a_reply_of_ten_megabytes_arrives_whole(host):
    address, content = host.open()["address"], random.Random(1).randbytes(7_350_000)
    message = mail(address)
    message.add_attachment(content, "application", "octet-stream", filename="large.bin")
    raw = signed(message, **SIMPLE)
    assert len(raw) > 10_000_000
    host.deliver([address], raw, source=STRANGER_IP)
    assert host.agent.get(f"/v1/messages/{host.only_job()['message']['id']}/attachments/0").content == content


def test_a_forgery_gets_550_during_the_transaction(host):
    address = host.open()["address"]
    with pytest.raises(smtplib.SMTPDataError, match="550"):
        host.deliver([address], bytes(mail(address)), source=STRANGER_IP)
    assert (host.quarantined()["verdict"], host.quarantined()["reason"]) == ("reject", "dmarc_fail")


@pytest.mark.parametrize("recipient", [f"nobody@{DOMAIN}", f"outreach+guess@{DOMAIN}", f"outreach@below.{DOMAIN}"])
def test_an_unknown_recipient_gets_550_at_rcpt(host, recipient):
    with host.connect() as client:
        client.ehlo()
        client.mail(VENDOR)
        assert client.rcpt(recipient)[0] == 550


def test_a_colleague_in_cc_gets_every_byte_and_simple_canonicalisation_verifies(host):
    address = host.open()["address"]
    raw = signed(awkward(address), **SIMPLE)
    host.deliver([address, COLLEAGUE], raw, source=STRANGER_IP)
    copy = host.received()
    assert (copy.rcpt_tos, without_trace(copy)) == ([COLLEAGUE], raw)
    assert host.only_job()["message"]["authentication"]["dkim"][0]["status"] == "pass"


def test_a_forgery_with_a_colleague_in_cc_is_held_and_their_copy_is_left_to_postfix(host):
    address = host.open()["address"]
    host.deliver([address, COLLEAGUE], bytes(mail(address)), source=STRANGER_IP)
    assert host.received().rcpt_tos == [COLLEAGUE]
    assert (host.quarantined()["verdict"], host.quarantined()["reason"]) == ("hold", "dmarc_fail")


def test_a_recipient_with_a_source_route_leaves_the_envelope_and_is_judged_once(host):
    address, decisions = host.open()["address"], len(host.logged("decision"))
    with host.connect(STRANGER_IP) as client:
        client.ehlo()
        client.mail(VENDOR)
        assert client.docmd(f"RCPT TO:<@relay.example:{address}>")[0] == 250
        client.rcpt(COLLEAGUE)
        client.data(bytes(mail(address)))
    assert host.received().rcpt_tos == [COLLEAGUE]
    host.settle()
    assert [line["door"] for line in host.logged("decision")[decisions:]] == ["milter"]


def test_ordinary_mail_is_untouched_also_after_an_aborted_message_of_ours(host):
    address, raw, decisions = host.open()["address"], awkward(COLLEAGUE), host.logged("decision")
    with host.connect(STRANGER_IP) as client:
        client.ehlo()
        client.mail(VENDOR)
        assert client.rcpt(address)[0] == 250
        client.rset()
        client.sendmail(VENDOR, [COLLEAGUE], raw)
    assert without_trace(host.received()) == raw
    assert host.logged("decision") == decisions


def test_while_the_gateway_is_stopped_company_mail_flows_and_the_agents_mail_waits(host):
    addresses = [host.open()["address"] for _ in range(3)]
    host.stop()
    host.deliver([COLLEAGUE], bytes(mail(COLLEAGUE)))
    assert host.received().rcpt_tos == [COLLEAGUE]
    # Only the client's address tells the first two apart.
    host.deliver([addresses[0]], bytes(mail(addresses[0])), source=VENDOR_IP)
    host.deliver([addresses[1]], bytes(mail(addresses[1])), source=STRANGER_IP)
    long_line = awkward(addresses[2]) + b"long " * 1000 + b"\r\n"
    host.deliver([addresses[2]], signed(long_line, **SIMPLE), source=STRANGER_IP)
    host.deliver([f"nobody@{DOMAIN}"], bytes(mail(f"nobody@{DOMAIN}")), source=STRANGER_IP)
    eventually("deferrals", lambda: [each["queue_name"] for each in host.queued()] == ["deferred"] * 4)

    host.start()
    host.settle()
    decided = {(line["door"], line["client"], line["verdict"], line.get("reason")) for line in host.logged("decision")}
    assert decided == {
        ("lmtp", VENDOR_IP, "queue", None),
        ("lmtp", STRANGER_IP, "queue", None),
        ("lmtp", STRANGER_IP, "hold", "dmarc_fail"),
        ("lmtp", STRANGER_IP, "hold", "unknown_recipient"),
    }
    first = host.claim()
    host.ack(first)
    flags = {job["session"]["address"]: job["message"]["flags"] for job in (first, host.only_job())}
    assert {address: "spf_only" in each for address, each in flags.items()} == {addresses[0]: True, addresses[2]: False}


@pytest.mark.parametrize(("milters", "door"), [("", "lmtp"), ("$smtpd_milters", "milter")])
def test_mail_from_sendmail_earns_no_trust(host, milters, door):
    domain = f"{door}.example"
    host.dns.add_txt(domain, "v=spf1 ip4:127.0.0.0/8 ip6:::1 -all")
    address, sender = host.open(bind=[domain])["address"], f"sales@{domain}"
    host.machine.shell(f"postconf -e 'non_smtpd_milters={milters}'; touch -d yesterday /etc/postfix/main.cf")
    host.machine.run("postfix", "reload")
    host.machine.run("sendmail", "-f", sender, address, given=bytes(mail(address, sender=sender)))
    [line] = eventually("a decision", lambda: [x for x in host.logged("decision") if x.get("from_domain") == domain])
    assert (line["door"], line["verdict"], line["reason"]) == (door, "hold", "unverified")


def by_smtplib(host, message, is_implicit):
    context = ssl.create_default_context(cafile=host.machine.path("/etc/replygate/cert.pem"))
    if is_implicit:
        client = smtplib.SMTP_SSL("127.0.0.1", 2465, timeout=PATIENCE, context=context)
    else:
        client = smtplib.SMTP("127.0.0.1", 2587, timeout=PATIENCE)
        client.starttls(context=context)
    with client:
        client.login("outreach", host.token)
        client.send_message(message)


def by_swaks(host, message, is_implicit):
    port = ["--port", "2465", "--tls-on-connect"] if is_implicit else ["--port", "2587", "--tls"]
    login = ["--auth", "LOGIN", "--auth-user", "outreach", "--auth-password", host.token]
    envelope = ["--from", message["From"], "--to", message["To"]]
    dialogue, is_accepted = swaks("--server", "127.0.0.1", *port, *login, *envelope, data=bytes(message))
    assert is_accepted, dialogue


@pytest.mark.parametrize("is_implicit", [False, True])
@pytest.mark.parametrize("submit", [by_smtplib, by_swaks])
def test_submitted_mail_leaves_through_postfix_and_both_verifiers_pass_it(host, submit, is_implicit):
    session, decisions = host.open(), host.logged("decision")
    text = "Grüße,\n.\nwhat do ten seats cost? " + "Please say. " * 200
    submit(
        host, mail(f"{session['id']}@vendor.example", text, session["address"], Subject="Frage für Sie"), is_implicit
    )
    sent = host.received()
    assert sent.mail_from == session["address"]
    assert parsed(sent).get_body().get_content().split() == text.split()
    # No hop has cause to convert it, which would break the signature.
    assert sent.original_content.isascii()

    record = "".join(re.findall('"(.*?)"', re.search(r"rg1\._domainkey.*", host.records)[0]))
    assert dkim.verify(sent.original_content, dnsfunc=lambda name, timeout: record.encode())
    assert re.match(rf"mx.example.com;\s+dkim=pass .*header.d={DOMAIN}", parsed(sent)["Authentication-Results"])
    assert host.logged("decision") == decisions


def test_a_whole_conversation_goes_through_postfix(host):
    session = host.open()
    address, at = session["address"], f"/v1/sessions/{session['id']}"

    def send(route, **draft):
        host.agent.post(f"{at}/{route}", json=draft).raise_for_status()
        sent = host.received()
        return sent.rcpt_tos, parsed(sent)

    def answer(question, text, sender):
        message = mail(address, text, sender, In_Reply_To=question["Message-ID"])
        host.deliver([address], signed(message, sender.split("@")[1]), sender, STRANGER_IP)
        return message, host.only_job()

    recipients, first = send("messages", to=[VENDOR], subject="Quote", text="What do ten seats cost?")
    assert (recipients, first["From"].addresses[0].addr_spec) == ([VENDOR], address)
    reply, job = answer(first, "Ten euros a seat.", VENDOR)
    assert (job["kind"], job["session"]["id"]) == ("reply", session["id"])

    recipients, second = send("messages", text="And for twenty?")
    assert (recipients, second["Subject"], second["In-Reply-To"]) == ([VENDOR], "Re: Quote", reply["Message-ID"])
    assert first["Message-ID"] in second["References"]

    recipients, escalation = send("escalations", subject="Budget", text="May I accept?")
    assert recipients == [OPERATOR]
    _, job = answer(escalation, "Yes.", OPERATOR)
    assert (job["kind"], job["message"]["extracted_text"].strip()) == ("operator_reply", "Yes.")
    assert host.agent.post(f"{at}/close").raise_for_status().json()["state"] == "closed"


def test_a_missing_mailbox_yields_one_bounce_job_from_postfixs_report(host):
    draft = {"to": ["nobody@vendor.example"], "subject": "Quote", "text": "Hello?"}
    host.agent.post(f"/v1/sessions/{host.open()['id']}/messages", json=draft).raise_for_status()
    job = host.only_job()
    assert (job["kind"], job["bounce"]["recipient"], job["bounce"]["status"]) == ("bounce", draft["to"][0], "5.1.1")
    assert (host.logged("decision")[-1]["door"], host.logged("decision")[-1]["reason"]) == ("lmtp", "delivery_report")


def test_the_tcp_milter_has_no_stall_that_the_unix_one_lacks(host):
    # Two more smtpd services, each with nothing but our milter.
    for port, milter in ((2500, "unix:replygate/milter.sock"), (2501, "inet:127.0.0.1:8892")):
        service = f"{port}/inet={port} inet n - y - - smtpd -o smtpd_milters={milter}"
        host.machine.shell(f"postconf -M '{service}'; touch -d yesterday /etc/postfix/master.cf")
    host.machine.run("postfix", "reload")
    eventually("the new services", lambda: host.machine.run("ss", "-Hltn", "sport = 2501"))
    address = host.open()["address"]
    raw = signed(mail(address, "A line of a usual reply.\n" * 160))

    def median_seconds(port):
        times = []
        for _ in range(15):
            with host.connect(port=port) as client:
                started = time.monotonic()
                client.sendmail(VENDOR, [address], raw)
                times.append(time.monotonic() - started)
        assert [line["door"] for line in host.logged("decision")[-15:]] == ["milter"] * 15
        return statistics.median(times)

    def extra_seconds_over_tcp():
        unix, tcp = '"unix:/var/spool/postfix/replygate/milter.sock"', '"127.0.0.1:8892"'
        over_unix = median_seconds(2500)
        host.edit({unix: tcp})
        over_tcp = median_seconds(2501)
        host.edit({tcp: unix})
        print(f"unix {over_unix:.4f} s, TCP {over_tcp:.4f} s")
        return over_tcp - over_unix

    # A stall of 44 ms is in every round, and a busy machine's noise is not.
    assert any(extra_seconds_over_tcp() < 0.025 for _ in range(5))
    host.only_job()
