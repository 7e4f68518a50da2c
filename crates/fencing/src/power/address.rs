//! A BMC's URL, and the links that may be followed from it.

use std::fmt;

use http::Uri;

const SYSTEMS: &str = "/redfish/v1/Systems";

/// An `https` URL without a user or a query, in one spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BmcAddress {
    origin: String,
    path: String,
}

impl BmcAddress {
    /// The error does not quote `text`, which may hold a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let uri: Uri = text.trim().parse().map_err(|_| "is not a URL")?;
        let origin = origin_of(&uri).ok_or("must be https://HOST, with no user")?;
        if uri.query().is_some() {
            return Err("must have no query");
        }
        let path = match uri.path().trim_end_matches('/') {
            "" | "/redfish/v1" => SYSTEMS,
            path => path,
        };
        Ok(Self {
            origin,
            path: path.to_owned(),
        })
    }

    /// Whether it names the list of systems, and not one of them.
    pub fn is_collection(&self) -> bool {
        self.path == SYSTEMS
    }

    pub fn uri(&self) -> Option<Uri> {
        self.follow(&self.path)
    }

    /// Where a link in an answer leads, unless that is another origin.
    pub fn follow(&self, link: &str) -> Option<Uri> {
        let is_path = link.starts_with('/') && !link.starts_with("//");
        let prefix = if is_path { &self.origin } else { "" };
        let uri = format!("{prefix}{link}").parse().ok()?;
        (origin_of(&uri)? == self.origin).then_some(uri)
    }
}

impl fmt::Display for BmcAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.path)
    }
}

fn origin_of(uri: &Uri) -> Option<String> {
    let authority = uri.authority()?.as_str().to_ascii_lowercase();
    let is_valid = uri.scheme_str()?.eq_ignore_ascii_case("https")
        && !authority.contains('@')
        // A port that is no number would be taken for 443.
        && (uri.port().is_some() || uri.host()?.len() == authority.len());
    is_valid.then(|| {
        format!(
            "https://{}",
            authority.strip_suffix(":443").unwrap_or(&authority)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_one_spelling() {
        for (typed, expected) in [
            (
                " HTTPS://BMC.example:443/redfish/v1/Systems/A/\n",
                "https://bmc.example/redfish/v1/Systems/A",
            ),
            (
                "https://bmc.example",
                "https://bmc.example/redfish/v1/Systems",
            ),
            (
                "https://[fd00::1]:8443/redfish/v1/",
                "https://[fd00::1]:8443/redfish/v1/Systems",
            ),
        ] {
            assert_eq!(BmcAddress::parse(typed).unwrap().to_string(), expected);
        }
        for typed in [
            "http://b",
            "b",
            "https://u:p@b",
            "https://b/?x",
            "https://b:99999",
            "",
        ] {
            assert!(BmcAddress::parse(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn no_link_leaves_the_origin() {
        let address = BmcAddress::parse("https://b").unwrap();
        for link in ["/x", "https://B:443/x"] {
            assert!(address.follow(link).is_some(), "{link}");
        }
        for link in [
            "//c/x",
            "https://c/x",
            "http://b/x",
            "https://b:1/x",
            "https://b@c/",
            ".c/x",
            "",
        ] {
            assert_eq!(address.follow(link), None, "{link}");
        }
    }
}
