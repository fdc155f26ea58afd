//! Every built-in rule, as data.

use super::{
    addresses, numbers, passwords,
    secrets::{self, Seen},
};
use crate::model::Action::{self, Block, Flag, Hold, Redact};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A secret, whoever wrote it first.
    Secret,
    /// Something that a vendor's own reference can look like.
    Reference,
    /// As `Reference`, and it gives way to any rule that names the same value more exactly.
    Generic,
    /// What the company does not want said. No secret, so logs and inbound mail keep it.
    Policy,
    /// Something that the sanitizer cannot see into.
    Blind,
}

pub struct Rule {
    pub name: &'static str,
    pub kind: Kind,
    pub action: Action,
    /// Tried at the start of each run of digits.
    pub number: Option<numbers::Finder>,
    pub shapes: &'static [Shape],
}

/// A pattern that is tried only where one of its anchors stands, so that text is read once for all rules.
///
/// To keep time linear, a pattern either matches or fails within a bounded length.
pub struct Shape {
    /// Separated by `|`, and found in any letter case.
    pub anchors: &'static str,
    pub start: Start,
    /// The secret is its first group that matched, or else the whole.
    pub pattern: &'static str,
    pub is_valid: fn(&Seen) -> bool,
}

/// Where the pattern begins.
#[derive(Clone, Copy)]
pub enum Start {
    /// At the anchor, even inside a word.
    Anchor,
    /// At the anchor, which follows no letter or digit.
    Word,
    /// At the first of the letters and digits before the anchor.
    Before,
    /// After the last white space before the anchor.
    Token,
}

const fn shape(anchors: &'static str, start: Start, pattern: &'static str, is_valid: fn(&Seen) -> bool) -> Shape {
    Shape { anchors, start, pattern, is_valid }
}

/// A provider's token whose format no other text has.
const fn token(anchors: &'static str, pattern: &'static str) -> Shape {
    shape(anchors, Start::Anchor, pattern, secrets::is_filled_in)
}

/// A provider's token whose prefix also turns up in ordinary names.
const fn random_token(anchors: &'static str, pattern: &'static str) -> Shape {
    shape(anchors, Start::Word, pattern, secrets::has_random_tail)
}

const fn rule(name: &'static str, kind: Kind, action: Action, shapes: &'static [Shape]) -> Rule {
    Rule { name, kind, action, number: None, shapes }
}

const fn secret(name: &'static str, shapes: &'static [Shape]) -> Rule {
    rule(name, Kind::Secret, Block, shapes)
}

const fn number(name: &'static str, finder: numbers::Finder, shapes: &'static [Shape]) -> Rule {
    Rule { number: Some(finder), ..rule(name, Kind::Reference, Block, shapes) }
}

/// `NAME: value` in prose, shell, JSON, YAML, XML, Markdown, a query string or two table cells.
/// A value without quotes ends at white space, or at one of `$ends`.
macro_rules! assigned {
    ($name:expr, $ends:literal) => {
        concat!(
            "(?i:",
            $name,
            r")(?:[_ ]?\d|_(?i:prod|production|live|staging|stage|dev|test|old|new))?",
            r#"(?: (?i:for|to|of|on) [^\n:=]{1,48}?| ?\([^\n()]{1,24}\))??(?:["']\]?|\*\*?)?[ +]{0,24}"#,
            r"(?::=|=>|->|[:=>\t|]|--?\s|(?u:[→是为為は]:?|[èé]:? )|'s\b",
            r"|\b(?i:is(?: now| still| currently)?|was|will be|(?:(?:is|was|has been) )?(?:(?:re)?set |changed )?to|ist|lautet|est|es)\b(?: ?:)?)",
            r#"(?:\*\*?\s)?[\s+]{0,40}(?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|`([^`\n]{1,200})`|["'`]?([^\s"'`<](?:[^\s"<"#,
            $ends,
            r#"]*[^\s"'<"#,
            $ends,
            "])?))",
        )
    };
}

/// "Password" in 18 languages. It is both a list of anchors and a pattern.
macro_rules! password {
    () => {
        "password|passwd|passwort|passord|passphrase|pass phrase|pwd|pswd|kennwort|wachtwoord|lösenord|adgangskode|salasana|\
        mot de passe|contraseña|contrasena|senha|hasło|haslo|heslo|jelszó|Şifre|şifre|Пароль|пароль|密码|密碼|パスワード|비밀번호"
    };
}

/// A word with both a digit and a symbol in it, which prose hardly has.
macro_rules! strong {
    () => {
        r"([\w!@#$%^&*]{0,32}(?:\d[A-Za-z]{0,16}[!@#$%^&*]|[!@#$%^&*][A-Za-z]{0,16}\d)[\w!@#$%^&*]{0,32})"
    };
}

use Start::{Anchor, Before, Token, Word};

#[rustfmt::skip]
pub static RULES: &[Rule] = &[
    // After its name, a number may be grouped in any way.
    number("ssn", numbers::ssn, &[
        shape("ssn|social security", Word,
            r"(?i:ssn|social security(?: number| no\.?)?)(?:(?: [A-Za-z' ]{1,64})? is)?[ :#=]{1,4}(\d(?:[ ./-]?\d){8})\b",
            |seen| numbers::is_ssn(seen.value)),
    ]),
    number("payment_card", numbers::card, &[
        shape("card", Word, r"(?i:card(?: number| no\.?)?(?: is)?)[ :#=]{1,4}(\d(?:[ ,/]{0,2}\d){14,15})\b",
            |seen| numbers::is_card(seen.value)),
    ]),
    number("iban", numbers::iban, &[]),
    number("private_ip", addresses::private_ip, &[
        shape("fd", Word, r"(?i)fd[0-9a-f]{2}:[0-9a-f:]{1,34}[0-9a-f]\b", addresses::is_private_ipv6),
        // The host names that EC2 makes from an address.
        shape("ip-1", Word, r"ip-((?:10-\d{1,3}|172-(?:1[6-9]|2\d|3[01])|192-168)-\d{1,3}-\d{1,3})\b", |_| true),
    ]),
    secret("private_key", &[
        // RFC 7468, OpenSSH, OpenPGP and ssh.com armour, to its END line or else as far as its body goes.
        token("-----begin|begin ", concat!(
            r"(?i)-*BEGIN[ +](?:[A-Z0-9]{1,12}[ +]){0,3}(?:PRIVATE|SECRET|STATIC)[ +]KEY(?:[ +]BLOCK|[ +]V1)? ?--+",
            r"(?:(?:[^-]|-[^-])*?--+ ?END[A-Z0-9 +]*-*|(?:[\s>]*(?:[A-Z0-9+/=]{16,}|(?:Proc-Type|DEK-Info):.*))*)",
        )),
        token("putty-user-key-file-", r"PuTTY-User-Key-File-\d:.*(?:\n[ >]*(?:[\w-]+:.*|[A-Za-z0-9+/=]{4,}\r?))*"),
        // Bodies that lost their armour: PKCS#1, PKCS#8, SEC 1, Ed25519 and OpenSSH.
        token("mii|migha|mhccaqee|mc4caqaw|b3blbnnzac1rzxktdje", concat!(
            r"(?:MII[\w+/]{3}IB(?:AAK[BC]|ADAN)|MIGHAgEAMBMG|MHcCAQEEI|MC4CAQAwBQYDK2V|b3BlbnNzaC1rZXktdjE)",
            r"[A-Za-z0-9+/=]{24,}(?:[\s>]+[A-Za-z0-9+/=]{16,})*",
        )),
        // The private part of a JSON Web Key (RFC 7518 section 6).
        token("\"kty\"", r#""kty"[^{}]{0,1000}?"d" ?: ?"([\w-]{43,})""#),
        token("age-secret-key-1", r"AGE-SECRET-KEY-1[0-9A-Z]{50,}"),
    ]),
    secret("password", &[
        shape(password!(), Anchor, assigned!(concat!("(?u:", password!(), ")"), ""), passwords::is_password),
        shape(password!(), Anchor, concat!("(?iu:", password!(), r#")[^\n.?!]{0,80}?[ "'`]"#, strong!()), passwords::is_password_nearby),
        shape(password!(), Anchor, concat!("(?iu:", password!(), r#") [^\n.?!:]{1,48}: {1,4}["'`]?([^\s"'`<]+)"#), passwords::is_password_after_words),
        shape("sign in with |log in with ", Word, concat!(r"(?i:sign|log) in with \S{2,64} and ", strong!()), passwords::is_password_nearby),
        shape(" is the password| as the password| as your password| as password", Token,
            concat!(r#"["'`]?"#, strong!(), r#"["'`]? [ia]s "#), passwords::is_password_nearby),
        shape("password|passphrase", Anchor, r"(?i:pass(?:word|phrase)) ?[:=] ?([a-z]{4,12}(?: [a-z]{3,12}){1,7})\.?(?:\r?\n|$)",
            passwords::is_passphrase),
        shape("pass|pw", Word, assigned!("pass|pw", ""), passwords::is_login_password),
        shape("password ", Anchor, r#"(?i:password) ["']?([^\s"'<]+)"#, passwords::is_strong_password),
        shape("passwords|passcode|dbpass|psw|p/w|wifi key|wi-fi key", Word, assigned!("passwords|passcode|dbpass|psw|p/w|wi-?fi key", ""),
            passwords::is_strong_password),
        shape("password ", Anchor, r#"(?i:password (?:for|to|you|we|i|that|which) [^\n:=.,]{1,64}?(?: is:?|:)) ["'`]?([^\s"'`<]+)"#,
            passwords::is_strong_password),
        shape("login|creds|credentials|user/pass", Word, r#"(?i:login|creds|credentials|user/pass)(?::| is:?| are:?) {1,4}[\w.@+-]{2,64}(?: ?/ ?|:)([^\s"<]+)"#,
            |seen| secrets::is_mixed(seen.value) && passwords::is_strong_password(seen)),
        shape("password", Word, r"(?i:password) {0,24}(?:[,;|\t].{0,120})?\r?\n((?:[^\n,;|\t]{0,80}[,;|\t].*\n?)+)",
            passwords::is_password_column),
        // SQL, setters, XML settings, and the commands that take one as an option.
        shape("identified by|with password|password(|password\"|sshpass|mysql", Anchor, concat!(
            r#"(?i:identified by |with password |password\(|password" value=)["']([^"'\n]{1,128})["']"#,
            r#"|(?:sshpass -p ?|mysql(?:dump)? (?:.{0,80} )?-u.{1,80}? -p)["']?([^\s"']+)"#,
        ), passwords::is_given_password),
    ]),
    secret("url_credentials", &[
        // RFC 3986 section 3.2.1. People leave `@`, `#` and `/` in a password unescaped.
        shape("://", Anchor, r#"://[^\s:/?#"'<>\[]{0,64}:([^\s"'<>]{1,128})@[\w\[]"#, secrets::is_url_password),
        shape("://", Anchor, r"://([A-Za-z0-9]{32,128})@\w", secrets::has_random_tail),
        // Oracle's and Go's connection strings.
        shape("jdbc:oracle:", Word, r"jdbc:oracle:\w{3,4}:\w{1,64}/([^\s@]{1,128})@", secrets::is_filled_in),
        shape("@tcp(", Before, r"([^\s@]{1,128})@tcp\(", |seen| seen.before.contains(':') && secrets::is_mixed(seen.value)),
        shape("curl ", Word, r#"curl .{0,120}?(?:-u|--user)[ =]?["']?[^\s:]{1,64}:([^\s"']+)"#, secrets::is_filled_in),
    ]),
    rule("jwt", Kind::Reference, Block, &[
        // A mail program may have wrapped it.
        shape("eyj|eyai|ewog", Anchor, r"e(?:yJ|yAi|wog)[\w=-]{8,}(?:\.[\w=-]*|\r?\n[> ]{0,8}[\w.=-]{16,}){0,64}", secrets::is_jwt),
    ]),
    secret("replygate_token", &[token("rgk_|rgj_|rgc_|rgl_", r"rg[kjcl]_[a-z2-7]{52,}")]),
    secret("aws_key", &[
        shape("akia|abia|acca", Anchor, r"A(?:KIA|BIA|CCA)[A-Z0-9]{16}", secrets::is_aws_id),
        shape("asia", Word, r"ASIA[A-Z0-9]{16}\b", |seen| secrets::is_aws_id(seen) && secrets::has_random_tail(seen)),
        token("secret_access_key|secretaccesskey|secret access key|aws_secret|aws secret",
            r#"(?i:(?:aws.)?secret.?(?:access.?)?(?:key)?)(?:[\s"':=>]|is){1,12}([A-Za-z0-9/+]{40})"#),
    ]),
    secret("github_token", &[token("ghp_|gho_|ghu_|ghs_|ghr_|github_pat_", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}")]),
    secret("gitlab_token", &[
        token("glpat-|gldt-|glrt-|glptt-|glcbt-|glft-|gloas-|glsoat-|glimt-|glagent-|gr1348941",
            r"(?:gl[a-z]{2,5}-|GR1348941)[\w-]{20,}(?:\.[\w-]+)*"),
    ]),
    secret("slack_token", &[
        token("xox|xapp-", r"(?:xox[abcdeoprs]|xapp)-(?:\d|[A-Za-z0-9]{12})[\w%-]{9,}"),
        token("hooks.slack.com/", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{30,})"),
    ]),
    secret("stripe_key", &[token("sk_live_|sk_test_|rk_live_|rk_test_|whsec_", r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9+/=]{24,}")]),
    secret("google_key", &[
        shape("aiza|gocspx-|ya29.", Anchor, r"AIza[\w-]{35,}|GOCSPX-[\w-]{24,}|ya29\.(?:c\.)?[\w-]{24,}", secrets::stands_apart),
        random_token("1//0", r"1//0[\w-]{40,}"),
    ]),
    secret("openai_key", &[
        token("sk-proj-|sk-svcacct-|sk-admin-", r"sk-(?:proj|svcacct|admin)-[\w-]{20,}"),
        random_token("sk-", r"sk-[A-Za-z0-9]{32,}"),
    ]),
    secret("anthropic_key", &[token("sk-ant-", r"sk-ant-[\w-]{20,}")]),
    secret("azure_key", &[
        token("accountkey=|sharedaccesskey=", r"(?i:AccountKey|SharedAccessKey)=([A-Za-z0-9+/]{40,}=*)"),
        // A link signed for one file is made to be shared. With `srt`, it opens the whole account.
        shape("srt=", Word, r#"srt=[sco]{1,3}&(?:[^\s"'<>]{0,300}&)?sig=([\w%+/]{40,})"#, secrets::is_filled_in),
        shape("q~", Before, r"[\w.~]{3}\dQ~[\w.~-]{31,34}", secrets::is_filled_in),
    ]),
    secret("provider_token", &[
        token("sg.", r"SG\.[\w-]{16,32}\.[\w-]{32,}"),                                   // SendGrid
        token("xkeysib-|xsmtpsib-", r"x[a-z]+sib-[\w-]{64,}"),                           // Brevo
        token("pypi-ag", r"pypi-Ag[\w-]{50,}"),
        token("shpat_|shpca_|shppa_|shpss_", r"shp[a-z]{2}_[0-9a-fA-F]{32,}"),           // Shopify
        token("sq0atp-|sq0csp-", r"sq0[a-z]{3}-[\w-]{22,}"),                             // Square
        token("dop_v1_|doo_v1_|dor_v1_", r"do[opr]_v1_[0-9a-f]{64}"),                    // DigitalOcean
        token("atatt3|atctt3", r"AT[AC]TT3[\w=-]{40,}"),                                 // Atlassian
        token("pmak-|nrak-", r"PMAK-[0-9a-f-]{50,}|NRAK-[A-Z0-9]{27}"),                  // Postman, New Relic
        token("pat-na|pat-eu", r"pat-(?:na|eu)\d-[0-9a-f-]{36}"),                        // HubSpot
        token("/api/webhooks/", r"/api/webhooks/\d{17,20}/([\w-]{60,})"),                // Discord
        token("/incomingwebhook/", r"/IncomingWebhook/([0-9a-f]{32}/[\w/-]{32,})"),      // Teams
        shape(":aa", Before, r"(?:bot)?\d{8,10}:AA[\w-]{32,}", secrets::is_filled_in),   // Telegram
        shape("-us", Before, r"[0-9a-f]{32}-us\d\d?\b", secrets::is_filled_in),          // Mailchimp
        shape(".atlasv1.", Before, r"\w{14}\.atlasv1\.[\w=-]{60,}", secrets::is_filled_in), // Terraform
        random_token("re_", r"re_[A-Za-z0-9]{8}_[A-Za-z0-9]{24}\b"),                     // Resend
        random_token("eaa", r"EAA[A-Za-z0-9]{100,}"),                                    // Meta
        random_token("sk.eyj", r"sk\.eyJ[\w-]{40,}(?:\.[\w-]+)?"),                       // Mapbox
        random_token("sl.", r"sl\.(?:u\.)?[\w-]{125,}"),                                 // Dropbox
        random_token("pat", r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}"),                        // Airtable
        random_token("sk|dapi", r"(?:SK|dapi)[0-9a-f]{32}\b"),                           // Twilio, Databricks
        // npm, Hugging Face, Groq, Replicate, xAI, Perplexity, Notion, Linear, Docker, Vault, Doppler, Grafana,
        // Sentry, Supabase, PlanetScale, Tailscale, RubyGems, Figma, Netlify, Pulumi, LangSmith, Pinecone, 1Password
        random_token(
            "npm_|hf_|gsk_|r8_|xai-|pplx-|ntn_|lin_api_|dckr_|hvs.|hvb.|dp.pt.|dp.st.|glsa_|glc_|sntrys_|sntryu_|sbp_|pscale_|tskey-|rubygems_|figd_|nfp_|pul-|lsv2_|pcsk_|ops_eyj",
            r"(?:[a-z][a-z0-9]{1,7}[_.-]){1,3}[\w-]{28,}"),
    ]),
    rule("generic_key", Kind::Generic, Block, &[
        shape("sk_|sk-|pk_|pk-|rk_|api_|api-|apikey_|apikey-|key_|key-|token_|token-|tok_|secret_|secret-|comm_|comm-", Word,
            r"[A-Za-z]+[_-][\w-]{16,}", secrets::is_generic_key),
    ]),
    rule("secret_assignment", Kind::Generic, Block, &[
        shape("key|secret|token|credential", Anchor, assigned!("key|secret|token|credentials?", "&;,"),
            secrets::is_assigned_secret),
        shape("key |key, |token |token, |secret ", Word, r#"(?i:key|token|secret),? ["'`]?([\w+/=-]{24,})"#,
            secrets::is_mentioned_secret),
        shape("api key|api-key|access key|token|secret|psk|api-schl|clé api|clave api|chave api|chiave api", Word,
            r#"[A-Za-z][A-Za-z\x80-\xFF', ()-]{2,72}(?::|\r?\n)\s{0,8}["'`]?([\w+/=-]{24,})"#, secrets::is_introduced_secret),
        shape("auth:|auth\"", Word, r#"(?i:auth)"?: ?"?([\w+/=-]{12,})"#, secrets::is_auth_setting),
        random_token("bearer |authorization", r#"(?i:bearer +|authorization["']?: ?["']?)([\w.~+/=-]{16,})"#),
        random_token("cookie: ", r"(?i:cookie): (?:[^\n]{0,200}; )?[\w.-]{0,24}(?i:sess|sid|auth|token)[\w.-]{0,24}=([\w%.+/=-]{20,})"),
        shape("basic ", Word, r"(?i:basic) +([A-Za-z0-9+/]{8,}=*)", secrets::is_basic_login),
    ]),
    rule("legal_wording", Kind::Policy, Flag, &[
        shape("liab|indemni|warrant|hold harmless|legally binding|breach of contract", Word,
            r"(?i)(?:liabilit(?:y|ies)|liable|indemni[a-z]{2,9}|warrant(?:s|y|ies|ed)?|hold harmless|legally binding|breach of contract)\b",
            |_| true),
    ]),
    // The rest are found from the admin's lists, or from the mail's structure.
    rule(UNLISTED_PRICE, Kind::Policy, Block, &[]),
    rule(EMPLOYEE_NAME, Kind::Policy, Block, &[]),
    rule(COMPETITOR_NAME, Kind::Policy, Block, &[]),
    rule(DATA_EXPORT, Kind::Policy, Hold, &[]),
    rule(CLASSIFIER, Kind::Policy, Hold, &[]),
    rule(REMOTE_IMAGE, Kind::Blind, Flag, &[]),
    rule(TRACKING_IMAGE, Kind::Blind, Redact, &[]),
    rule(EMBEDDED_IMAGE, Kind::Blind, Flag, &[]),
    rule(UNREADABLE_ATTACHMENT, Kind::Blind, Hold, &[]),
];

pub const UNLISTED_PRICE: &str = "unlisted_price";
pub const EMPLOYEE_NAME: &str = "employee_name";
pub const COMPETITOR_NAME: &str = "competitor_name";
pub const DATA_EXPORT: &str = "data_export";
pub const CLASSIFIER: &str = "classifier";
pub const REMOTE_IMAGE: &str = "remote_image";
pub const TRACKING_IMAGE: &str = "tracking_image";
pub const EMBEDDED_IMAGE: &str = "embedded_image";
pub const UNREADABLE_ATTACHMENT: &str = "unreadable_attachment";

// These two always hold, so they are not in the table.
pub const CLASSIFIER_FAILED: &str = "classifier_failed";
pub const SCAN_FAILED: &str = "scan_failed";

/// A rule's place in [`RULES`]. The admin's rules are numbered on from its end.
pub type RuleId = usize;

/// For the names above.
pub fn id(name: &'static str) -> RuleId {
    RULES.iter().position(|rule| rule.name == name).expect("each named constant is in the table")
}

pub fn kind(rule: RuleId) -> Kind {
    RULES.get(rule).map_or(Kind::Secret, |rule| rule.kind)
}

/// Whether a refusal for this rule is a `policy_violation` rather than `sensitive_content`.
pub fn is_content_policy(name: &str) -> bool {
    RULES.iter().any(|rule| rule.name == name && rule.kind == Kind::Policy)
}
