//! Faults that no single value shows, and the wording that names a fault's key and line.

use std::ops::Range;

use toml::de::DeTable;

use super::{Config, ConfigError, Endpoint, Store, Treatment, Webhook};

/// Never quotes the line itself, which may hold a password.
pub(super) fn at(text: &str, key: &str, span: Option<Range<usize>>, problem: &str) -> ConfigError {
    let before = span.and_then(|span| text.get(..span.start));
    let line = before.map(|before| format!("line {}: ", before.matches('\n').count() + 1)).unwrap_or_default();
    let key = if matches!(key, "" | ".") { String::new() } else { format!("{key}: ") };
    ConfigError(format!("{line}{key}{problem}"))
}

/// Text from a web page or a word processor looks right, so the parser's own words would not help.
pub(super) fn syntax(text: &str, error: &toml::de::Error) -> ConfigError {
    let before = error.span().and_then(|span| text.get(..span.start));
    let line = before.and_then(|before| text.lines().nth(before.matches('\n').count())).unwrap_or_default();
    let hint = if line.contains(['“', '”', '‘', '’']) {
        "; this line has curly quotes: retype them"
    } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "; this line has a no-break or other special space: retype it"
    } else {
        ""
    };
    at(text, "", error.span(), &format!("{}{hint}", error.message()))
}

fn span_of(text: &str, key: &str) -> Option<Range<usize>> {
    let document = DeTable::parse(text).ok()?;
    let mut table = Some(document.get_ref());
    let mut span = None;
    for name in key.split('.') {
        let Some(value) = table.and_then(|table| table.get(name)) else { break };
        span = Some(value.span());
        table = value.get_ref().as_table();
    }
    span
}

pub(super) fn across_keys(config: &Config, text: &str) -> Result<(), ConfigError> {
    let require = |holds: bool, key: &str, problem: &str| {
        if holds { Ok(()) } else { Err(at(text, key, span_of(text, key), problem)) }
    };
    let Config { listen, limits, inbound, .. } = config;

    require("+-=._".contains(config.separator), "separator", "must be one of + - = . _")?;
    let is_outside = config.operators.iter().all(|operator| operator.domain() != &config.domain);
    require(is_outside, "operators", "must be people's mailboxes, outside the gateway's domain")?;
    require(inbound.unbound != Treatment::Queue, "inbound.unbound", "must be reject or hold")?;
    require(inbound.spf_only != Treatment::Reject, "inbound.spf_only", "must be queue or hold")?;
    require(config.jobs.attempts > 0, "jobs.attempts", "must be 1 or more")?;
    for (key, value) in [
        ("limits.message_bytes", limits.message_bytes),
        ("limits.recipients", limits.recipients),
        ("limits.connections", limits.connections),
        ("limits.connections_per_client", limits.connections_per_client),
    ] {
        require(value > 0, key, "must be 1 or more")?;
    }
    let has_room = limits.buffer_bytes >= limits.message_bytes;
    require(has_room, "limits.message_bytes", "must not be over limits.buffer_bytes")?;

    for (name, agent) in &config.agents {
        let key = format!("agents.{name}");
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '_');
        // With the separator and the key, the local part stays within the 64 bytes of RFC 5321.
        let fits = (1..=32).contains(&name.len()) && name.chars().all(is_plain);
        require(fits, &key, "an agent's name is up to 32 lower-case letters, digits, - and _")?;
        require(!name.contains(config.separator), &key, "an agent's name cannot hold the separator")?;
        require(!["postmaster", "abuse", "operators"].contains(&name.as_str()), &key, "this name is reserved")?;
        let is_one_line = !agent.display_name.as_ref().is_some_and(|name| name.contains(char::is_control));
        require(is_one_line, &format!("{key}.display_name"), "must be one line")?;
        for (holds, setting, problem) in agent.webhook.iter().flat_map(Webhook::requirements) {
            require(holds, &format!("{key}.webhook.{setting}"), problem)?;
        }
    }

    for (key, endpoint) in [("listen.milter", &listen.milter), ("listen.lmtp", &listen.lmtp)] {
        let is_everywhere = matches!(endpoint, Some(Endpoint::Tcp(address)) if address.ip().is_unspecified());
        require(
            !is_everywhere,
            key,
            "whoever connects here is believed, so name a unix socket or one private address",
        )?;
    }
    let is_exposed = |endpoint: &Option<Endpoint>| endpoint.as_ref().is_some_and(|endpoint| !endpoint.is_local());
    if config.tls.is_none() {
        require(listen.submissions.is_none(), "listen.submissions", "needs tls.certificate and tls.key")?;
        require(
            !is_exposed(&listen.submission),
            "listen.submission",
            "needs tls.certificate and tls.key off loopback",
        )?;
        require(
            !is_exposed(&listen.http) || listen.http_behind_tls_proxy,
            "listen.http",
            "needs tls.certificate and tls.key off loopback, or listen.http_behind_tls_proxy = true",
        )?;
    }

    let is_origin = |url: &url::Url| url.as_str() == url.origin().ascii_serialization() + "/";
    require(
        config.public_url.iter().all(|url| is_origin(url) && super::is_protected(url)),
        "public_url",
        "must be https://HOST or https://HOST:PORT, with no path",
    )?;

    require(config.mcp.origins.iter().all(is_origin), "mcp.origins", "each must be like https://HOST, with no path")?;
    let is_host = |host: &String| !host.contains(['/', '*', ' ']) && url::Url::parse(&format!("http://{host}")).is_ok();
    require(config.mcp.hosts.iter().all(is_host), "mcp.hosts", "each must be HOST or HOST:PORT")?;

    let store = &config.store;
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let fits = (1..=63).contains(&store.schema.len()) && store.schema.chars().all(is_plain);
    require(fits, "store.schema", "must be up to 63 lower-case letters, digits and _")?;
    require(store.connections > 0, "store.connections", "must be 1 or more")?;
    require((1..=600).contains(&store.timeout.0.as_secs()), "store.timeout", "must be between 1s and 10m")?;
    // Otherwise a forgotten line would quietly give each gateway a store of its own.
    require(store.url.is_some() || *store == Store::default(), "store", "these settings need store.url")?;

    for (holds, key, problem) in config.oauth.iter().flat_map(|oauth| oauth.requirements(config)) {
        require(holds, key, problem)?;
    }

    if let Some(relay) = &config.relay {
        let is_smtp = matches!(relay.url.scheme(), "smtp" | "smtps") && relay.url.has_host();
        require(is_smtp, "relay.url", "must be smtp://HOST:PORT or smtps://HOST:PORT")?;
        let is_bare = relay.url.username().is_empty() && relay.url.password().is_none();
        require(is_bare, "relay.url", "put the login in relay.username and relay.password_file")?;
        let is_paired = relay.username.is_some() == relay.password_file.is_some();
        require(is_paired, "relay", "username and password_file go together")?;
        require(relay.connections > 0, "relay.connections", "must be 1 or more")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const START: &str = "domain = \"Agents.Example.com\"\ndata_dir = \"data\"\n";

    fn parse(rest: &str) -> Result<Config, ConfigError> {
        Config::parse(&format!("{START}{rest}"), Path::new("/etc/replygate"))
    }

    #[test]
    fn relative_paths_are_relative_to_the_file() {
        let config = parse("[listen]\nmilter = \"unix:milter.sock\"").unwrap();
        assert_eq!(&*config.data_dir, Path::new("/etc/replygate/data"));
        assert_eq!(config.listen.milter, Some(Endpoint::Unix("/etc/replygate/milter.sock".into())));
    }

    #[test]
    fn each_wrong_setting_names_its_key_and_line() {
        for (rest, message) in [
            ("[listen]\nsmpt = \"127.0.0.1:25\"", "line 4: listen.smpt: unknown field `smpt`"),
            ("[listen]\nsmtp = \"localhost\"", "line 4: listen.smtp: \"localhost\" is not IP:PORT"),
            ("public_url = \"https://mail.example/gate\"", "line 3: public_url: must be https://HOST"),
            ("[listen]\nhttp = \"0.0.0.0:80\"", "line 4: listen.http: needs tls.certificate"),
            ("[listen]\nlmtp = \"0.0.0.0:24\"", "line 4: listen.lmtp: whoever connects here is believed"),
            ("[agents.a]\ndeny = []", "line 3: agents.a: missing field `allow`"),
            ("[agents.abuse]\nallow = []", "line 3: agents.abuse: this name is reserved"),
            ("[inbound]\n\nunbound = \"queue\"", "line 5: inbound.unbound: must be reject or hold"),
            ("[jobs]\nlease = \"soon\"", "line 4: jobs.lease: \"soon\" is not a length of time"),
            ("[relay]\nurl = \"smtp://me:secret@relay.example\"", "line 4: relay.url: put the login in"),
            ("[store]\nurl = \"mysql://db.example\"", "line 4: store.url: must be postgres://"),
            ("[store]\nurl = \"postgres://db.example/a?sslmode=no\"", "line 4: store.url: invalid value for"),
            ("[store]\nschema = \"a\"", "line 3: store: these settings need store.url"),
            ("operators = [", "line 3: "),
        ] {
            let error = parse(rest).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }

    #[test]
    fn a_key_that_is_missing_at_the_top_is_on_no_line() {
        let error = Config::parse("data_dir = \"data\"", std::path::Path::new("/")).unwrap_err();
        assert_eq!(error.0, "missing field `domain`");
    }

    #[test]
    fn a_pasted_space_or_quote_is_named() {
        for (rest, cause) in [("separator =\u{a0}\"-\"", "no-break"), ("separator = “-”", "curly quotes")] {
            let error = parse(rest).unwrap_err().to_string();
            assert!(error.starts_with("line 3: ") && error.contains(cause), "{error}");
        }
    }
}
