"""Gateways on a real PostgreSQL: what they share, and what they do when it or one of them fails."""

import contextlib
import itertools
import os
import secrets
import signal
import smtplib
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from postgres import Postgres
from world import DOMAIN, PATIENCE, REPLYGATE, ROOT, VENDOR, World, eventually, lay_over, mail, openssl, signed

DRAFT = {"to": [VENDOR], "subject": "Quote", "text": "What do ten seats cost?"}


def careless_server(**more):
    # Defaults that would lose mail or break the write lock, if the gateway relied on them.
    careless = {"synchronous_commit": "off", "default_transaction_isolation": "repeatable read"}
    return Postgres(max_connections="300", wal_writer_delay="10s", **careless, **more)


@pytest.fixture(scope="module")
def server():
    with careless_server() as server:
        yield server


@pytest.fixture
def schema():
    return f"test_{secrets.token_hex(6)}"


@pytest.fixture
def prepare(server, schema, tmp_path_factory):
    """Makes gateways on one new schema, without starting them."""
    with contextlib.ExitStack() as stack:

        def prepare(settings=None):
            usual = {"store": {"url": server.url, "schema": schema}}
            world = World(tmp_path_factory.mktemp("gw"), lay_over(usual, settings or {}))
            return stack.enter_context(contextlib.closing(world))

        yield prepare


@pytest.fixture
def gateways(prepare):
    """Starts them at the same moment, so that they race to migrate."""

    def gateways(count=2, **settings):
        worlds = [prepare(settings) for _ in range(count)]
        together(World.start, worlds)
        for world in worlds:
            world.agent = world.client(worlds[0].token)
        return worlds

    return gateways


def together(action, worlds):
    with ThreadPoolExecutor(len(worlds)) as pool:
        return list(pool.map(action, worlds))


def codes(answers):
    return Counter(answer.json().get("code", answer.status_code) for answer in answers)


def refusal(world):
    """What a gateway that must not start says."""
    command = [REPLYGATE, "serve", "--config", world.config]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode != 0
    return done.stderr


def offer(world, recipient, raw, sender=VENDOR):
    """The SMTP code, at RCPT or after the message."""
    try:
        return world.deliver(recipient, raw, sender)
    except smtplib.SMTPRecipientsRefused as error:
        return error.recipients[recipient][0]


def verified_audit(world):
    report = world.admin.get("/v1/audit/verify").json()
    assert report["valid"], report
    return report


@contextlib.contextmanager
def holding(server, statement):
    """An open transaction that has run `statement`."""
    with subprocess.Popen(server.psql(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as psql:
        print(f"BEGIN; {statement}; SELECT 'held';", file=psql.stdin, flush=True)
        assert "held\n" in psql.stdout
        yield


def test_the_store_and_gateway_tests_pass_on_postgresql():
    count = "SELECT count(*) FROM pg_namespace"
    # A server of its own: with hundreds of schemas, recovering from the other tests' crashes would take minutes.
    # It asks for no password, since SCRAM in a debug build would be a third of the time.
    with careless_server(login="trust") as server:
        for tests in (["--lib", "store::", "--", "--include-ignored"], ["--test", "gateway"]):
            before = int(server.sql(count))
            environment = os.environ | {"REPLYGATE_TEST_POSTGRES": server.url}
            subprocess.run(["cargo", "test", "--quiet", *tests], cwd=ROOT, env=environment, check=True)
            assert int(server.sql(count)) > before


def test_gateways_that_start_together_migrate_once_to_tables_that_psql_can_read(gateways, server, schema):
    first, *_ = gateways(4)
    session = first.open(context={"order": 7})
    assert server.sql(f"SELECT count(*) = max(version) FROM {schema}.migrations") == "t"
    assert server.sql(f"SELECT value->>'id', value->'context'->>'order' FROM {schema}.sessions") == f"{session['id']}|7"
    unindexed = f"""SELECT table_name, column_name FROM information_schema.columns
        WHERE table_schema = '{schema}' AND data_type = 'bytea' AND column_name <> 'value' AND NOT EXISTS (
            SELECT FROM pg_indexes WHERE (schemaname, tablename) = (table_schema, table_name)
            AND indexdef LIKE '%btree (' || column_name || ')%')"""
    assert server.sql(unindexed) == ""


def test_a_newer_schema_stops_a_running_gateway_from_writing_and_a_new_one_from_starting(
    gateways, prepare, server, schema
):
    [running] = gateways(1)
    server.sql(f"INSERT INTO {schema}.migrations (version) VALUES (999)")
    contents = f"TABLE {schema}.migrations; TABLE {schema}.counters; TABLE {schema}.audit_head"
    before = server.sql(contents)
    assert running.agent.post("/v1/sessions", json={}).status_code == 503
    assert "version 999, from a newer replygate" in refusal(prepare())
    assert server.sql(contents) == before


def test_one_message_makes_one_job_with_one_lease(gateways):
    pair = gateways()
    session = pair[0].open()
    raw = signed(mail(session["address"]))
    assert together(lambda world: world.deliver(session["address"], raw), pair * 4) == [250] * 8
    [job] = filter(None, together(lambda world: world.claim(wait=0), pair * 4))
    pair[1].ack(job)
    assert pair[0].status()["jobs"] == {"ready": 0, "leased": 0, "dead": 0}
    assert verified_audit(pair[0]) == verified_audit(pair[1])


def test_a_turn_and_a_confirmation_token_are_used_once(gateways):
    pair = gateways()
    first, second = (f"/v1/sessions/{world.open()['id']}" for world in pair)
    sends = together(lambda world: world.agent.post(f"{first}/messages", json=DRAFT), pair * 4)
    assert codes(sends) == {202: 1, "awaiting_reply": 7}

    preview = pair[0].agent.post(f"{second}/previews", json=DRAFT | {"to": ["billing@vendor.example"]}).json()
    token = {"confirmation_token": preview["confirmation_token"]}
    applies = together(lambda world: world.agent.post(f"{second}/apply", json=token), pair * 4)
    assert codes(applies) == {202: 1, "preview_required": 7}


def test_budgets_are_shared_and_each_delivery_leaves_once(gateways):
    pair = gateways(agents={"outreach": {"sends_per_day": 12}})
    numbers = itertools.count()

    def send(world):
        draft = DRAFT | {"to": [f"sales{next(numbers)}@vendor.example"]}
        return world.agent.post(f"/v1/sessions/{world.open()['id']}/messages", json=draft)

    assert codes(together(send, pair * 8)) == {202: 12, "budget_exceeded": 4}
    eventually("an empty outbox", lambda: pair[0].status()["outbox"] == {"pending": 0, "failed": 0})
    relayed = [envelope.mail_from for world in pair for envelope in world.relayed.queue]
    assert len(relayed) == len(set(relayed)) == 12


def test_a_timer_fires_once(gateways):
    pair = gateways()
    sessions = [pair[0].open() for _ in range(6)]
    for session in sessions:
        assert pair[0].deliver(session["address"], signed(mail(session["address"]))) == 250
    for job in [pair[1].claim() for _ in sessions]:
        ack = {"lease": job["lease"], "wake_after_seconds": 1}
        pair[1].agent.post(f"/v1/jobs/{job['id']}/ack", json=ack).raise_for_status()
    woken = [pair[0].claim() for _ in sessions]
    assert {(job["kind"], job["session"]["id"]) for job in woken} == {("no_reply", each["id"]) for each in sessions}
    for job in woken:
        pair[1].ack(job)
    assert pair[0].claim(wait=2) is None


def test_an_agent_waiting_on_one_gateway_wakes_for_mail_taken_by_another(gateways):
    taking, waiting = gateways()
    address = taking.open()["address"]
    with ThreadPoolExecutor() as pool:
        claim = pool.submit(waiting.claim)
        assert taking.deliver(address, signed(mail(address, "Over here."))) == 250
        assert claim.result()["message"]["text"].strip() == "Over here."


def test_a_revoked_token_is_refused_at_once_by_every_gateway(gateways):
    first, second = gateways()
    made = first.admin.post("/v1/tokens", json={"agent": "outreach", "scopes": ["read"]}).json()
    client = second.client(made["token"])
    assert client.get("/v1/sessions").status_code == 200
    first.admin.delete(f"/v1/tokens/{made['id']}").raise_for_status()
    assert client.get("/v1/sessions").status_code == 401


def test_under_load_nothing_acknowledged_is_lost_or_doubled_when_a_gateway_and_the_database_crash(
    gateways, server, schema
):
    pair = gateways(limits={"inbound_per_session": 100_000}, jobs={"retry_after": "1s"})
    for world in pair:
        # SPF, since signing in Python is too slow to be a load.
        world.dns.add_txt("supplier.example", "v=spf1 ip4:127.0.0.1 -all")
    sender, acknowledged, answers, enough = "sales@supplier.example", [], set(), threading.Event()

    def send(address):
        """Like a mail server: tries each MX in turn until one takes the message."""
        nodes = itertools.cycle(pair)
        while not enough.is_set():
            message_id = f"{secrets.token_hex(8)}@supplier.example"
            raw = bytes(mail(address, sender=sender, Message_ID=f"<{message_id}>"))

            def is_taken(raw=raw):
                with contextlib.suppress(OSError):
                    answers.add(code := offer(next(nodes), address, raw, sender))
                    return code == 250

            eventually("a gateway to take the message", is_taken)
            acknowledged.append(message_id)

    def let_mail_flow():
        goal = len(acknowledged) + 60
        eventually("more mail", lambda: len(acknowledged) >= goal)

    addresses = [pair[0].open(bind=["supplier.example"])["address"] for _ in range(8)]
    with ThreadPoolExecutor(len(addresses)) as pool:
        senders = pool.map(send, addresses)
        try:
            for step in (pair[0].kill, pair[0].start, lambda: (server.crash(), server.start()), pair[1].kill):
                let_mail_flow()
                step()
            let_mail_flow()
        finally:
            enough.set()
        list(senders)

    assert answers == {250, 451}
    assert pair[0].status()["quarantine"] == {"held": 0, "rejected": 0}
    queued = server.sql(
        f"""SELECT messages.value->>'message_id' FROM {schema}.jobs LEFT JOIN {schema}.messages
        ON jobs.value->'about'->>'message' = messages.value->>'id'"""
    )
    assert sorted(queued.splitlines()) == sorted(acknowledged)
    assert verified_audit(pair[0])["entries"] > len(acknowledged)


@pytest.mark.parametrize("trouble", ["stopped", "frozen"])
def test_while_the_database_is_away_mail_gets_451_and_the_api_503_and_both_recover(gateways, server, trouble):
    [world] = gateways(1, store={"timeout": "2s", "connections": 2})
    address = world.open()["address"]
    raw = signed(mail(address))
    with contextlib.ExitStack() as stack:
        if trouble == "frozen":
            stack.enter_context(server.frozen())
        else:
            server.stop()
            stack.callback(server.start)
        assert offer(world, address, raw) == 451
        assert offer(world, f"postmaster@{DOMAIN}", raw) == 451
        answers = together(lambda path: world.agent.get(path).status_code, ["/v1/sessions", "/healthz"] * 10)
        assert answers == [503] * 20
    eventually("health", lambda: world.agent.get("/healthz").status_code == 200)
    assert offer(world, address, raw) == 250
    assert world.claim()["session"]["address"] == address
    assert server.password not in (world.folder / "log").read_text()


def test_no_request_fails_on_a_connection_from_before_a_restart(gateways, server):
    [world] = gateways(1)
    together(World.open, [world] * 16)
    # Stopped meanwhile, so that no background work finds the dead connections first.
    world.process.send_signal(signal.SIGSTOP)
    server.stop()
    server.start()
    world.process.send_signal(signal.SIGCONT)
    assert len(together(World.open, [world] * 16)) == 16


def test_a_gateway_that_freezes_with_the_write_lock_loses_it_and_commits_nothing(gateways, server, schema):
    frozen, other = gateways()
    waiting = f"SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = '{schema}.migrations'::regclass"
    with ThreadPoolExecutor() as pool:
        # A writer reads this table just after taking the lock.
        with holding(server, f"LOCK {schema}.migrations"):
            stuck = pool.submit(frozen.agent.post, "/v1/sessions", json={})
            eventually("the writer", lambda: server.sql(waiting) == "1")
            frozen.process.send_signal(signal.SIGSTOP)
        try:
            opened = other.open()
        finally:
            frozen.process.send_signal(signal.SIGCONT)
        was_kept = stuck.result().status_code == 201
    eventually("health", lambda: frozen.agent.get("/healthz").status_code == 200)
    listed = [session["id"] for session in frozen.agent.get("/v1/sessions").json()["items"]]
    assert opened["id"] in listed and len(listed) == 1 + was_kept
    verified_audit(frozen)


def test_a_holder_of_the_write_lock_that_the_server_would_wait_for_is_evicted(gateways, server, schema):
    [world] = gateways(1, store={"timeout": "2s"})
    held = "SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND granted"
    with ThreadPoolExecutor() as pool, holding(server, f"LOCK {schema}.migrations"):
        pool.submit(world.agent.post, "/v1/sessions", json={})
        lock = eventually("the lock's number", lambda: server.sql(held))
    with holding(server, f"SELECT pg_advisory_xact_lock({lock})"):
        assert world.agent.post("/v1/sessions", json={}).status_code == 503
        assert world.open()


def test_tls_is_verified_and_the_password_comes_from_a_file_and_is_never_shown(prepare, tmp_path):
    def certificate(name, *options):
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        openssl("req", "-x509", *key, "-subj", f"/CN={name}", *files, *options)
        return str(tmp_path / f"{name}.pem")

    authority, stranger = certificate("authority"), certificate("stranger")
    leaf = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
    certificate("server", "-CA", authority, "-CAkey", tmp_path / "authority.key", *leaf)
    secure = Postgres(ssl="on")
    for setting, name in (("ssl_cert_file", "server.pem"), ("ssl_key_file", "server.key")):
        secure.settings[setting] = secure.keep(name, (tmp_path / name).read_bytes())
    with secure:
        (tmp_path / "password").write_text(f"{secure.password}\r\n", encoding="utf-16")
        url = f"postgres://replygate@localhost:{secure.port}/replygate?sslmode=verify-full&hostaddr=127.0.0.1"
        right = {"url": url, "ca_file": authority, "password_file": str(tmp_path / "password")}
        world = prepare({"store": right})
        world.start()
        assert world.open()
        encrypted = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'replygate'"
        assert secure.as_superuser(encrypted) == "t"

        for store, cause in [
            (right | {"ca_file": stranger}, "UnknownIssuer"),
            (right | {"url": url.replace("localhost", "127.0.0.1")}, "not valid for name"),
            (right | {"ca_file": right["password_file"]}, "holds no PEM certificate"),
            ({"url": f"{secure.url}?sslmode=require"}, "invalid peer certificate"),
            # The other server has no TLS.
            ({"ca_file": authority}, "server does not support TLS"),
            ({"url": secure.url.replace("@", "x@")}, "password authentication failed"),
            ({"url": secure.url.replace("replygate:", "replygate:x@")}, "written as %40"),
        ]:
            said = refusal(prepare({"store": store}))
            assert cause in said and secure.password not in said


def test_backup_and_restore_move_a_redb_installation_whole(start, prepare, tmp_path):
    old = start({"operators": []})
    session = old.open(bind=["vendor.example"], context={"odd": "nul \0 and \U0001f600"}, external_id="order-7")
    old.agent.post(f"/v1/sessions/{session['id']}/messages", json=DRAFT).raise_for_status()
    reply = signed(mail(session["address"], "Ten euros a seat.\n" * 20_000))
    assert old.deliver(session["address"], reply) == 250
    assert old.deliver(f"postmaster@{DOMAIN}", bytes(mail(f"postmaster@{DOMAIN}"))) == 250
    eventually("an empty outbox", lambda: old.status()["outbox"]["pending"] == 0)
    old.cli("backup", tmp_path / "redb.backup")

    # No operators, whose digest would be a change.
    new = prepare({"operators": []})
    new.cli("restore", tmp_path / "redb.backup")
    new.admin, new.agent = (new.client(each.headers["Authorization"].split()[1]) for each in (old.admin, old.agent))
    new.start()
    new.cli("backup", tmp_path / "postgres.backup")
    assert (tmp_path / "postgres.backup").read_bytes() == (tmp_path / "redb.backup").read_bytes()

    # A backup holds no index, so these show that the indexes were made again.
    assert verified_audit(new) == verified_audit(old)
    assert new.open(external_id="order-7")["id"] == session["id"]
    assert new.deliver(session["address"], reply) == 250
    assert new.status() == old.status()
    assert new.claim()["session"]["context"] == session["context"]
