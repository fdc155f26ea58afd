//! Tests: the ways that people write each secret, and the business text that resembles it.
//!
//! `~` stands inside each fake secret so that no repository scanner trips on it, and `{N}` is N random characters.

use rand::{RngExt, SeedableRng, distr::Alphanumeric, rngs::StdRng};

use super::{Sanitizer, scanner::Scanner};

fn assemble(template: &str, seed: u64) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let lengths = regex::Regex::new(r"\{(\d+)(h?)\}").unwrap();
    let filled = lengths.replace_all(template, |groups: &regex::Captures| {
        let letters = (&mut random).sample_iter(Alphanumeric).map(char::from);
        let letters = letters.filter(|c| groups[2].is_empty() || matches!(c, '0'..='9' | 'a'..='f'));
        letters.take(groups[1].parse().unwrap()).collect::<String>()
    });
    filled.replace('~', "")
}

fn rules_in(text: &str) -> Vec<String> {
    let scanner = Scanner::default();
    scanner.text(text).iter().map(|hit| scanner.name(hit.rule).to_owned()).collect()
}

#[rustfmt::skip]
const LEAKS: &[(&str, &[&str])] = &[
    ("ssn", &[
        "Art: 536-22-1847", "Sofinummer 536-22-1847",
        "Invoice 1001: 536-22-1847", "Customer ID: 536-22-1847", "Order 12, 536-22-1847", "Sozialversicherungsnummer 536-22-1847", "536\u{1f}-22-1847",
        "536-22-1847", "It is 536 22 1847.", "536.22.1847", "SSN 536221847", "Social Security number: 536221847",
        "ssn=536221847", "536–22–1847", "536 - 22 - 1847", "(536-22-1847)", "w2-536-22-1847.pdf", "scan_536-22-1847_final",
        "SSN536-22-1847", "536-22-\n1847", "name,ssn\nsales,536221847\n", "536221847 is her SSN", "ITIN: 912-70-1234",
        "?q=536+22+1847", "536-22-1847 536-22-1848", "her number is 536-22-1847, thanks", "123-45-6789",
        "SSN: 536/22/1847", "SSN 5 3 6 2 2 1 8 4 7", "Soc. Sec. No. 536221847", "For your reference: 536-22-1847",
        "The social security number of the employee that you asked us about is 536221847", "٥٣٦-٢٢-١٨٤٧",
    ]),
    ("payment_card", &[
        "Visanummer 4111111111111111", "Cardnummer: 4111 1111 1111 1111", "Thanks a lot 4111 1111 1111 1111",
        "PO 44812 4111 1111 1111 1111", "Invoice 4111111111111111 exp. 04/29", "Kartennummer 4111111111111111",
        "4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111", "4111.1111.1111.1111", "3782 822463 10005",
        "378282246310005", "5555555555554444 12/29 123", "5555 5555 5555 4444 12/29", "5555 5555 5555 4444 123",
        "card 5555 5555 5555 4444 1229", "2223003122003222", "6011111111111117", "3530111333300000", "3056 930902 5904",
        "Visa 4222222222222", "4111 1111\n1111 1111", "4111 1111\n> 1111 1111", "4111\u{a0}1111\u{a0}1111\u{a0}1111",
        "Charge the order to 4111111111111111.", "invoice-4111111111111111.pdf", "1,4111111111111111,2029", "cc4111111111111111",
        "4111 1111 1111 1111 5555 5555 5555 4444", "6200000000000005", "3782 8224 6310 005", "4111  1111  1111  1111",
        "To pay for the order: 4111 1111 1111 1111", "card 4111, 1111, 1111, 1111", "/pay/4111111111111111",
    ]),
    ("iban", &[
        "DE89370400440532013000", "DE89 3704 0044 0532 0130 00", "gb82 west 1234 5698 7654 32", "IBAN:GB82WEST12345698765432.",
        "FR14 2004 1010 0505 0001 3M02 606", "NL91-ABNA-0417-1643-00", "NO9386011117947 BIC", "DE 89 3704 0044 0532 0130 00",
        "MT84 MALT 0110 0001 2345 MTLC AST0 01S", "BE68 5390 0754 7034",
    ]),
    ("private_ip", &[
        "After the release, use 10.0.4.12",
        "10.1.2.3 Primary billing database", "10.0.2.3 Second floor printer", "the address 10.1.2.3 of the printer",
        "10.0.3.17", "at 192.168.1.20.", "172.16.0.1:5432", "http://172.31.255.4/admin", "10.20.0.0/16", "[10.1.2.3]",
        "we updated the server at 10.2.0.4", "Please update 10.2.0.4 tonight", "fd12:3456:789a:1::1", "the build server 10.4.2.9",
        "The release is deployed to 10.4.2.9", "version 2 runs on 10.4.2.9", "Our Oracle database is 10.4.2.9",
        "ip-10-0-3-17.ec2.internal", "We upgraded the box 10.0.4.12",
    ]),
    ("private_key", &[
        "{\"kty\":\"EC\",\"crv\":\"P-256\",\"d\":\"{43}\"}",
        "-----BEGIN RSA PRI~VATE KEY-----\n{64}\n{20}==\n-----END RSA PRIVATE KEY-----", "-----BEGIN PRI~VATE KEY-----",
        "-----BEGIN OPENSSH PRI~VATE KEY-----\n{70}", "-----BEGIN ENCRYPTED PRI~VATE KEY----- {64}",
        "-----BEGIN PGP PRI~VATE KEY BLOCK-----\n\n{64}", "---- BEGIN SSH2 ENCRYPTED PRI~VATE KEY ----",
        "\"-----BEGIN EC PRI~VATE KEY-----\\n{64}\\n\"", "PuTTY-User-~Key-File-3: ssh-ed25519\nEncryption: none\n",
        "MIIEvQIBA~DANBgkqhkiG9w0BAQEFAASC{40}", "—–BEGIN PRI~VATE KEY—–",
    ]),
    ("password", &[
        "Use Kestrel#88 as the password.", "Kestrel#88 is the password", "The password, which ends on Friday, is Winter2027!",
        "Das Kennwort für den Zugang ist Herbst#2027", "Le mot de passe est : Soleil2027", "La password è Estate2027",
        "Passwort für das Portal: Eiche_2027", "Su contraseña temporal es: Toro2027x", "Sign in with sales and Tulip@2027x",
        "Hasło: Zima2027", "Şifre: Yaz2027x", "비밀번호: Winter2027", "密码是 Winter2027", "パスワードは Winter2027 です",
        "A temporary password is swordfish", "user/pass: demo / Demo4411", "Wi-Fi key: Sunflower42",
        "passcode: Tr0ub4dor9", "dbPass: \"Xk29fjq1\"", "Lösenord: Xk29fjq1",
        "password: hunter2", "Password: swordfish", "PASSWORD=letmein", "DB_PASSWORD=Tr0ub4dor&3", "\"password\": \"open sesame\"",
        "The password is Summer2024!", "password for the staging admin is Xk29fjq1", "pwd=s3cret;", "passwd: 12345678",
        "**Password:** hunter2", "Password:\nhunter2\n", "<password>hunter2</password>", "user: admin pass: hunter2",
        "pw: Winter24", "passphrase: correct horse battery staple", "Passwort: geheim123", "Password\thunter2",
        "password = 'secret'", "log in with password Hunter2024 today", "--password hunter2", "password: hunter2 and then log in",
        "The password is \"swordfish\".", "Password - Xk29fjq1", "/login?user=a&password=hunter2&next=1", "password: P@ssw0rd",
        "password: $ecret99", "Your temporary password has been set to Xk29fjq1", "Password (staging): hunter2",
        "Before the meeting, log in with password: hunter2", "password: password123", "Contraseña: secreto99",
        "password: changeme", "password: testing", "my password is swordfish.", "The password is Swordfish.",
        "the password's Xk29fjq1", "Password → Xk29fjq1", "Password — Xk29fjq1", "| Password | Xk29fjq1 |", "p/w: Xk29fjq1",
        "| user | password |\n|---|---|\n| admin | Xk29fjq1 |", "user,password,role\na,Xk29fjq1,b\nc,Yk29fjq1,d\n",
        "Login: admin / Xk29fjq1", "creds are admin/Xk29fjq1", "pass: Xk29fjq1", "Passwords: Xk29fjq1", "Password 2: Xk29fjq1",
        "The password to the vault is: orange-tiger-9", "The password we use for staging is Xk29fjq1", "password: (Xk29fjq1)",
        "The password is currently Xk29fjq1", "mysql -u root -pXk29fjq1 db", "sshpass -p 'hunter' ssh host", "Пароль: Xk29fjq1",
        "CREATE USER app IDENTIFIED BY 'hunter';", "DB_PASSWORD_PROD=Xk29fjq1", "setPassword(\"hunter\")", "密码：Xk29fjq1",
        "<add key=\"Password\" value=\"hunter\"/>", "Join at vendor.zoom.us. The database password: Xk29fjq1",
        "I changed the password to Xk29fjq1", "password: dragon then log in", "password: password",
    ]),
    ("url_credentials", &[
        "jdbc:oracle:thin:app/Tig~er123@db:1521:orcl", "app:S3cr~3tPw@tcp(db:3306)/app",
        "postgres://app:s3~cret@db.example/app", "https://admin:p%40ss@vendor.example", "redis://:hun~ter@cache:6379",
        "mongodb+srv://app:a/b#c@cluster.example", "curl -u admin:hun~ter https://vendor.example", "ftp://me@a.example:pw1@host",
        "https://{40h}@git.example/a.git",
    ]),
    ("jwt", &[
        "eyJhbGciOi~JIUzI1NiJ9.eyJzdWIiOi\nIxIn0.{43}", "eyJhbGciOi~JIUzI1NiJ9.eyJzdWIiOiIxIn0.{43}", "Bearer eyJhbGciOi~JIUzI1NiJ9.eyJzdWIiOiIxIn0.{43}",
    ]),
    ("replygate_token", &["rgk_~abcdefghijklmnopqrstuvwxyz234567abcdefghijklmnopqrst"]),
    ("aws_key", &["AKI~AIOSFODNN7EXAMPLE", "ASI~AY34FZKBOKMUTVV7A", "aws_secret_access_key = {40}"]),
    ("github_token", &["ghp_{36}", "github_pat_{22}_{59}", "token=gho_{36}"]),
    ("gitlab_token", &["glpat-{20}"]),
    ("slack_token", &["xox~b-1234567890-1234567890123-{24}", "https://hooks.slack.com/services/T0~1234567/B01234567/{24}"]),
    ("stripe_key", &["sk_live_{24}", "rk_test_{99}", "whsec_{32}"]),
    ("google_key", &["AIza{35}", "ya29.{80}", "GOCSPX-{28}"]),
    ("openai_key", &["sk-{48}", "sk-proj-{20}_{60}"]),
    ("anthropic_key", &["sk-ant-api03-{93}AA"]),
    ("azure_key", &["AccountName=a;AccountKey={86}==;", "?sv=2024-01-01&srt=sco&sp=rwd&sig={43}%3D"]),
    ("provider_token", &["EAA{120}", "sk.eyJ{60}.{22}", "re_{8}_{24}", "sl.{130}", "pat{14}.{64h}", "SG.{22}.{43}", "npm_{36}", "hf_{34}", "SK{32h}", "{32h}-us12", "123456789:AA{33}", "shpat_{32h}"]),
    ("generic_key", &[
        "sk_{24}", "pk_live_{24}", "api_{32h}", "key_{20}", "token_{32}", "secret_{43}", "comm_{32}", "key-{32h}",
        "api_~abcdefghijklmnopqrstuvwxyz", "API_{32}", "key_550e8400-e29b-41d4-~a716-446655440000", "my_api_key_{32}",
        "secret_~ThisIsMySuperSecretValue2024", "comm_~12345678901234567890", "backup_2024_sk_{24}.txt",
    ]),
    ("secret_assignment", &[
        "Here is the API key you need for the sandbox: {32}", "Client Secret\n{40}", "Use this token to sign in:\n\n{40}",
        "API-Schlüssel: {32}", "Clé API : {32}", "PSK: {24}", "{\"auth\":\"YWRtaW46~aHVudGVyMg==\"}",
        "Cookie: theme=dark; sessionid={32}",
        "api_key = {32}", "API key: {32h}", "\"client_secret\": \"{40}\"", "Authorization: Bearer {40}", "X-Api-Key: {24}",
        "Authorization: Basic YWRtaW46~aHVudGVyMg==", "https://vendor.example/v1?access_token={32}", "Our API key is {32}.",
        "/a?token=1&api_key={32}&page={40}", "client_secret: s3cr3tValue", "token: {40h}", "SECRET_KEY='{50}'",
        "My API key, {32}, stopped working", "Authorization: Token {40h}", "Authorization: {40}", "API_KEY_PROD={32}",
        "JWT_SECRET=~mysupersecretvalue", "SECRET_KEY = 'x7$k!2@9(qz^w+e#r5t'",
    ]),
];

#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "items 536-22-1847, 536-22-1848 and 536-22-1849", "Art.-Nr. 536-22-1847", "Bestellnummer: 536-22-1847", "RFQ 536-22-1847",
    "Art. 536-22-1847", "Lot no. 536-22-1847",
    "Supplier number: 536-22-1847", "Phone (office): 536 22 1847", "070-12 3456", "Total 125 50 6250", "120 45 3400 mm",
    "SIRET 30569309025904", "Sendungsnummer 4111111111111111", "https://social.example/posts/4111111111111111",
    "10.1.2.1 Scope of work", "Per 10.2.3.1 of the agreement", "Question 10.2.3.1: backups?", "Siehe Ziffer 10.2.3.1",
    "Het wachtwoord is verlopen.", "A strong password is paramount.", "The password is essential.", "password SOC2-compliant",
    "Besprechungs-ID: 251 442\nKennwort: aB3xY9zQ", "ID de la réunion : 251 442\nCode secret : aB3xY9zQ", "Trade secret: Section12b",
    "Password reset, see Ticket#4411", "Thanks for resetting my password for Office365!", "Mail the password to Sales2@vendor.example",
    "X-Sender-Auth: {27}", "Password manager: Keeper2024", "Password reset ticket: Inc0012345",
    "The API key fails with this request id: {32h}", "Secretary of the board:\n{32h}", "?sv=2024-01-01&sr=b&sp=r&sig={43}%3D",
    "000-12-3456", "666-12-3456", "900-12-3456", "536-00-1847", "536-22-0000", "Call 415-555-0132 or +1 (415) 555-0132",
    "+46 536 22 1847", "ticket #536-22-1847", "Order number: 536-22-1847", "INV-536-22-1847", "1-536-22-1847", "ZIP 94105-1847",
    "536221847", "Our DUNS is 536221847", "2024-536-22-1847", "536-22-18470", "The className is 536221847",
    "4111 1111 1111 1112", "1234 5678 9012 3452", "0.4111111111111111", "tracking number 4111111111111111",
    "9400 4111 1111 1111 1111 22", "EAN 4006381333932", "1Z999AA10123456784", "ab4111111111111111cd09", "1700000000000004",
    "DE89 3704 0044 0532 0130 01", "VAT DE123456789", "GB12 is the room",
    "8.8.8.8", "172.32.0.1", "127.0.0.1", "version 10.2.0.4", "v10.2.0.4", "We upgraded to 10.2.0.4", "10.0.19041.1", "1.10.2.3.4",
    "10.1.2.3.4", "Section 10.2.3.1", "Agent/10.2.0.4", "the 10.2.0.4 release", "RFC 1918 covers 10.0.0.0/8", "10.01.02.03",
    "Oracle 10.2.0.4", "firmware is 10.2.0.4", "app-10.2.0.4.zip", "Update to 10.2.0.4",
    "-----BEGIN PUBLIC KEY-----", "-----BEGIN CERTIFICATE-----\nMIIDdzCCAl+gAwIBAgIE{44}", "Never share a private key.",
    "Password: ********", "password: <your password>", "Password: required", "password: ${DB_PASSWORD}", "Password: [hidden]",
    "Forgot your password? Click here.", "Reset your password: https://vendor.example/reset", "The password is incorrect.",
    "Password: at least 12 characters", "Password policy: 12 characters", "The password is case-sensitive.", "Password:\nUsername:",
    "Password: will be sent separately", "I reset the password to something new", "The password is 12 characters long",
    "Boarding pass: AB1234", "first pass: done", "Meeting ID: 823 4455 1290\nPassword: 445566", "Password: N/A", "password: xxxxxxxx",
    "https://vendor.zoom.us/j/82344551290?pwd={32}", "Passwords: stored with bcrypt", "We use 1Password: great tool",
    "The password for the PDF is in my next mail", "password is SHA-256 hashed", "Send the password to sales@vendor.example",
    "Password: Minimum length 12", "PWD=/home/app", "Password protection: enabled", "password: \"\"", "Password reset: 2024-01-05",
    "https://vendor.example:8443/@sales", "https://user:<password>@host", "ssh://git@vendor.example:22/a", "mailto:sales@vendor.example",
    "http://vendor.example:80,sales@vendor.example", "commit {40h}", "sha256:{64h}", "550e8400-e29b-41d4-a716-446655440000",
    "https://click.vendor.example/ls/click?upn={120}&token={32}&key={32h}", "https://docs.vendor.example/d/{44}/edit",
    "ref:_00D5g4Hx2K._5005gAbCdE:ref", "api_documentation_reference_guide", "api-reference-v2-2024-01-15-final", "sk_live_xxxxxxxxxxxxxxxx",
    "key_performance_indicators_2024", "token_expiration_in_seconds", "api_getCustomerAccountDetailsResponse", "task-{32}",
    "secret-santa-2024-signup-sheet", "API key: YOUR_API_KEY_HERE", "The key is internationalization.", "public key: {44}",
    "key-account-management-QBR2024Q3review", "https://vendor.example/blog/key-takeaways-from-our-summit-{12h}",
    "the bearer responsibilities", "Basic Authentication", "ASIAPACIFICMARKETING", "eyJ1IjoiMSJ9.{20}", "License key: {25}",
    "outreach+abcdefghijk234567mnopqrstu@agents.example.com", "Idempotency-Key: {32h}", "key: ses_0123456789abcdefghijklmnop",
    "https://vendor.example/Key-Takeaways-{32h}", "?utm_medium=social&id=536221847", "Credentials: ISO27001, CISSP", "primary key: {32h}",
    "https://files.example/a?X-Amz-Credential=AKI~AIOSFODNN7EXAMPLE%2F20260101%2Fs3&X-Amz-Signature={64h}", "Password: encrypted",
    "Invoice 536-22-1847 is overdue", "Claim no. 536-22-1847", "Policy number 536-22-1847", "P/N 536-22-1847", "Tel. 536 22 1847",
    "SSN or EIN is 12-3456789", "FedEx 4111 1111 1111 1111", "Ref: 4111111111111111", "Gift card order 4222222222222",
    "https://help.vendor.example/articles/30569309025904-Setup", "https://vendor.example/c?id=4111111111111111",
    "Fixed in 10.2.0.5", "Please install 10.2.0.4", "PCI DSS 10.2.1.1", "Build number: 10.2.0.4", "library==10.2.0.4",
    "Supported versions: 9.1.0.2, 10.1.0.3, 10.2.0.4, 10.2.0.5, 10.3.0.1, 10.3.0.2", "The password is correct.",
    "Password: 8-64 characters", "I texted the password to 4155550132.", "Settings > Password > Change2FA",
    "password = input(\"Again\")", "password = getpass()", "password=args.password", "password = form['password']",
    "connect(user=user, password=password)", "password=$password", "DB_PASSWORD=\nDB_HOST=localhost", ".password:hover{color:red}",
    "postgres://USER:PASSWORD@HOST/DB", "Webinar password: 445566", "https://meet.vendor.example/j/82344551290?pwd={32}",
    "https://vendor.zoom.us/rec/share/{100}\nPassword: 8Hx2kq", "Control | Password | Owner\nSSO | required | IT",
    "https://vendor.example/unsubscribe?t=eyJhbGciOi~JIUzI1NiJ9.eyJzdWIiOiIxIn0.{43}", "Login: https://vendor.example/Sso2024",
    "https://files.example/a?AWSAccessKeyId=AKI~AIOSFODNN7EXAMPLE&Expires=1", "https://vendor.example/c/zV3wXh3zQ9rUKMW_sk_{40}",
    "https://vendor.example/c/zV3wXh3zQ9rUKMWAIza{40}", "api_response_20240115T103000Z.json", "sk_test_XXXXXXXXXXXX",
    "sk-ant-api03-your-key-goes-here", "Verification token: {32h}", "signed with key {40h}", "mysql -u root -p shop",
];

#[test]
fn each_spelling_of_a_secret_is_found_by_its_own_rule_alone_and_is_gone_after_scrubbing() {
    let sanitizer = Sanitizer::default();
    let mut wrong = Vec::new();
    for (rule, spellings) in LEAKS {
        for text in spellings.iter().map(|spelling| assemble(spelling, 1)) {
            let (found, left) = (rules_in(&text), rules_in(&sanitizer.scrub(&text)));
            if found.is_empty() || found.iter().any(|name| name != rule) || !left.is_empty() {
                wrong.push(format!("{text:?} gave {found:?}, then {left:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn business_text_that_resembles_a_secret_passes() {
    let found = HARMLESS.iter().map(|text| assemble(text, 1)).map(|text| (rules_in(&text), text));
    let wrong: Vec<_> = found.filter(|(rules, _)| !rules.is_empty()).map(|pair| format!("{pair:?}")).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn hardly_any_random_key_passes_for_a_word() {
    let keys = (0..300).flat_map(|seed| {
        assemble("key_{20} api_{32h} token_{32}", seed).split(' ').map(str::to_owned).collect::<Vec<_>>()
    });
    let missed: Vec<_> = keys.filter(|key| rules_in(key).is_empty()).collect();
    assert!(missed.len() <= 1, "{missed:?}");
}

#[test]
fn scrubbing_takes_a_whole_key_and_leaves_the_text_around_it() {
    let key = "-----BEGIN RSA PRI~VATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{64}\n{8}\n-----END RSA PRIVATE KEY-----";
    let text = assemble(&format!("Für Sie:\n{key}\nand ５３６-22-1847, or NTM2LTIyLTE4NDc=."), 1);
    let expected = "Für Sie:\n[REDACTED:private_key]\nand [REDACTED:ssn], or [REDACTED:ssn].";
    assert_eq!(Sanitizer::default().scrub(&text), expected);
}

#[test]
fn any_mix_of_fragments_is_scanned_and_redacted_without_a_panic() {
    let fragments = "536|-22-|1847|4111| 1111|10.|0.|DE89|password|: |://|@|%|%C3|%41|&#|&amp;|x33;|\\|\\u00|é|５|\u{200b}|о|<|>|<td>|</b>|<!--|-->|\"|'|=|\n|\t| |NTM2LTIy|key_|eyJ|<img src=//|-----BEGIN PRIVATE KEY|--|fd00:|中";
    let fragments: Vec<_> = fragments.split('|').collect();
    let (scanner, mut random) = (Scanner::default(), StdRng::seed_from_u64(5));
    for _ in 0..3000 {
        let text: String =
            (0..random.random_range(0..24)).map(|_| fragments[random.random_range(0..fragments.len())]).collect();
        for (hits, is_html) in [(scanner.text(&text), false), (scanner.html(&text), true)] {
            assert!(hits.iter().all(|hit| text.get(hit.range.clone()).is_some()), "{text:?}");
            assert_eq!(scanner.without(&text, &hits, is_html) == text, hits.is_empty(), "{text:?}");
        }
    }
}
