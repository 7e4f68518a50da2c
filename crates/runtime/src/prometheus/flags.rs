//! The `prometheus.*` keys of the ConfigMap.

use std::fmt;

use holdkeeper_api::{Flag, FlagValue, Text};

/// The flag `prometheus.url`.
pub const URL: Flag<Option<Url>> = Flag::new(
    "prometheus.url",
    "unset",
    "Where Prometheus is, such as `http://prometheus.monitoring:9090`. Credentials go in the Secret `holdkeeper-prometheus`.",
);

/// The flag `prometheus.matchers`.
pub const MATCHERS: Flag<Option<Matchers>> = Flag::new(
    "prometheus.matchers",
    "unset",
    "Label matchers, such as `cluster=\"a\"`, that pick this cluster's volumes in a store for several. Queries that you write do not get them.",
);

/// The base of Prometheus' HTTP API, without a trailing slash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Url(Text);

impl Url {
    pub(super) fn is_https(&self) -> bool {
        self.0.starts_with("https:")
    }
}

impl FlagValue for Url {
    fn parse(text: &str) -> Result<Self, String> {
        // No message quotes the text, which may hold a password.
        const FORM: &str = "must be a URL that starts with http:// or https://";
        let uri: http::Uri = text.parse().map_err(|_| FORM)?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (uri.scheme_str(), uri.authority())
        else {
            return Err(FORM.into());
        };
        if authority.as_str().contains('@') {
            return Err(
                "must have no credentials; put them in the Secret holdkeeper-prometheus".into(),
            );
        }
        if authority.host().is_empty()
            || authority.port().is_none() && authority != authority.host()
        {
            return Err("must have a host, and a port from 0 to 65535 if any".into());
        }
        if uri.query().is_some() {
            return Err("must have no query string".into());
        }
        let path = uri.path().trim_end_matches('/');
        let path = path.strip_suffix("/api/v1/query").unwrap_or(path);
        Ok(Self(format!("{scheme}://{authority}{path}").into()))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Label matchers. They print as PromQL, separated by commas and without braces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Matchers(Text);

impl FlagValue for Matchers {
    fn parse(text: &str) -> Result<Self, String> {
        let bad = || format!("{text:?} is not a list of label matchers, such as cluster=\"a\"");
        let inner = text.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
        let mut rest = inner.unwrap_or(text).trim();
        let mut matchers = Vec::new();
        loop {
            let (matcher, after) = split_matcher(rest).ok_or_else(bad)?;
            matchers.push(matcher);
            rest = match after.trim_start() {
                "" => "",
                after => after.strip_prefix(',').ok_or_else(bad)?.trim_start(),
            };
            if rest.is_empty() {
                return Ok(Self(matchers.join(",").into()));
            }
        }
    }
}

/// The first matcher of `text`, and what follows it. A plain value needs no quotes, which a shell
/// would have removed.
fn split_matcher(text: &str) -> Option<(String, &str)> {
    let (name, rest) = split_while(text, |c| c.is_ascii_alphanumeric() || c == '_');
    name.chars().next().filter(|c| !c.is_ascii_digit())?;
    let (operator, rest) = split_while(rest.trim_start(), |c| "=!~".contains(c));
    if !["=", "!=", "=~", "!~"].contains(&operator) {
        return None;
    }
    let rest = rest.trim_start();
    let Some(quote) = rest.chars().next().filter(|c| "\"'".contains(*c)) else {
        let (value, rest) = split_while(rest, |c| c.is_alphanumeric() || "_-.:/".contains(c));
        return (!value.is_empty()).then(|| (format!("{name}{operator}\"{value}\""), rest));
    };
    let mut escaped = false;
    let (end, _) = rest.char_indices().skip(1).find(|&(_, c)| {
        let closes = c == quote && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    })?;
    let (value, rest) = rest.split_at(end + 1);
    Some((format!("{name}{operator}{value}"), rest))
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

impl fmt::Display for Matchers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_read_as_people_type_it() {
        for text in [
            "http://p:9090/a",
            "HTTP://p:9090/a/",
            "http://p:9090/a/api/v1/query",
        ] {
            assert_eq!(Url::parse(text).unwrap().to_string(), "http://p:9090/a");
        }
        assert!(Url::parse("https://[::1]").unwrap().is_https());
        for text in [
            "p:9090",
            "ftp://p",
            "http://p?a=b",
            "http://p:99999",
            "http://u:hunter2@p",
        ] {
            assert!(!Url::parse(text).unwrap_err().contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn matchers_are_read_as_people_type_them() {
        for text in [r#"a="b",c=~"d\",}""#, r#"{ a = b, c =~ "d\",}", }"#] {
            let matchers = Matchers::parse(text).unwrap();
            assert_eq!(matchers.to_string(), r#"a="b",c=~"d\",}""#);
        }
        for text in [
            "a",
            "a=",
            "a==b",
            "1a=b",
            r#"a="b"#,
            r#"a="b"} or up{"#,
            "a=b c=d",
        ] {
            assert!(Matchers::parse(text).is_err(), "{text}");
        }
    }
}
