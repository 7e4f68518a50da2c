//! The optional Secret with Prometheus' credentials and certificate authority.

use std::collections::BTreeMap;

use holdkeeper_api::{Key, k8s};
use k8s_openapi::ByteString;
use serde::Deserialize;

use super::flags::Url;
use crate::Reader;
use crate::outbound::{Credential, HttpClient, Trust};

/// The Secret in Holdkeeper's namespace, with `token`, or `username` and `password`, and `ca.crt`.
pub const SECRET_NAME: &str = "holdkeeper-prometheus";

pub(super) struct Access {
    pub client: HttpClient,
    pub credential: Option<Credential>,
    /// What to say of the Secret if Prometheus refuses the request.
    pub hint: &'static str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Secret {
    data: BTreeMap<String, ByteString>,
}

impl Access {
    pub async fn read(reader: &Reader, url: &Url) -> Result<Self, String> {
        let key = Key::new(reader.own_namespace(), SECRET_NAME);
        let (secret, hint) = match reader.get_as(&k8s::SECRET, &key).await {
            Ok(Some(secret)) => (secret, "has no credentials that it accepts"),
            Ok(None) => (Secret::default(), "does not exist"),
            // Many a Prometheus needs no credentials, and the user of a subcommand may lack the right.
            Err(error) if error.code() == Some(403) => (Secret::default(), "may not be read"),
            Err(error) => return Err(format!("cannot read the Secret {key}: {error}")),
        };
        let flawed = |flaw: &str| format!("the Secret {key} {flaw}");
        let trust = match secret.text("ca.crt") {
            _ if !url.is_https() => Trust::nobody(),
            Some(pem) => Trust::authorities(pem.as_bytes())
                .ok_or_else(|| flawed("has a ca.crt that is not a certificate in PEM"))?,
            None => Trust::system(),
        };
        let client = HttpClient::new(&trust)
            .map_err(|error| flawed(&format!("needs a valid ca.crt: {error}")))?;
        Ok(Self {
            client,
            credential: secret.credential().map_err(flawed)?,
            hint,
        })
    }
}

impl Secret {
    /// A value, without the newline that `echo` and editors add.
    fn text(&self, key: &str) -> Option<String> {
        let text = String::from_utf8_lossy(&self.data.get(key)?.0);
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn credential(&self) -> Result<Option<Credential>, &'static str> {
        let credential = match ["token", "username", "password"].map(|key| self.text(key)) {
            [None, None, None] => return Ok(None),
            [Some(token), None, None] => {
                Credential::bearer(&token).ok_or("has a token with a control character")
            }
            [None, Some(username), Some(password)] => {
                Credential::basic(&username, &password).ok_or("has a username with a colon")
            }
            _ => Err("must have either token, or both username and password"),
        };
        credential.map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(entries: &[(&str, &str)]) -> Result<Option<String>, &'static str> {
        let entry = |&(key, text): &(&str, &str)| (key.into(), ByteString(text.into()));
        let data = entries.iter().map(entry).collect();
        Ok(Secret { data }.credential()?.map(|credential| {
            let mut request = http::Request::new(());
            credential.sign(&mut request);
            request.headers()["authorization"].to_str().unwrap().into()
        }))
    }

    #[test]
    fn the_secret_gives_one_kind_of_credential() {
        assert_eq!(header(&[("ca.crt", "x")]), Ok(None));
        assert_eq!(header(&[("token", "t\n")]), Ok(Some("Bearer t".into())));
        let basic = header(&[("username", "a"), ("password", "b")]);
        assert_eq!(basic, Ok(Some("Basic YTpi".into())));
        assert!(header(&[("username", "a")]).is_err());
        assert!(header(&[("token", "t"), ("password", "b")]).is_err());
    }
}
