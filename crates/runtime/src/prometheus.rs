//! Instant queries to the Prometheus that the flag `prometheus.url` names.
//!
//! A [`PollSource`](crate::PollSource) keeps one [`Prometheus`], made from
//! [`Manager::reader`](crate::Manager::reader), and has the [`Url`] in its target, so that a new
//! URL is a new target. A subcommand gets the flags from [`FlagSource::read`](crate::FlagSource::read).

mod access;
mod answer;
mod flags;

use std::sync::Arc;
use std::time::Duration;

use http::{Request, header};
use tokio::sync::Mutex;
use tokio::time::Instant;

use self::access::Access;
pub use self::access::SECRET_NAME;
pub use self::answer::{Answer, Point, QueryError, ResultType, Series};
pub use self::flags::{MATCHERS, Matchers, URL, Url};
use crate::Reader;
use crate::outbound::Limits;

/// How long the Secret's contents are used before it is read again.
const ACCESS_LIFETIME: Duration = Duration::from_mins(1);

/// A client of Prometheus' query API, with the credentials of the Secret [`SECRET_NAME`].
pub struct Prometheus {
    reader: Reader,
    access: Mutex<Option<(Url, Instant, Arc<Access>)>>,
}

impl Prometheus {
    /// Sends nothing until the first query. `reader` reads the Secret.
    pub fn new(reader: Reader) -> Self {
        Self {
            reader,
            access: Mutex::default(),
        }
    }

    /// Evaluates `query` at Prometheus' present time.
    pub async fn query(
        &self,
        url: &Url,
        query: &str,
        limits: Limits,
    ) -> Result<Answer, QueryError> {
        let access = self.access(url).await.map_err(QueryError::Unavailable)?;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", query)
            .finish();
        let request = Request::post(format!("{url}/api/v1/query"))
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.into());
        let mut request = request.map_err(|error| QueryError::Unavailable(error.to_string()))?;
        if let Some(credential) = &access.credential {
            credential.sign(&mut request);
        }
        let response = access.client.send(request, limits).await;
        let response = response.map_err(|error| QueryError::Unavailable(error.to_string()))?;
        if matches!(response.status().as_u16(), 401 | 403) {
            // The Secret may have been corrected since it was read.
            *self.access.lock().await = None;
            let (status, hint) = (response.status(), access.hint);
            let cause = format!("it answered {status}, and the Secret {SECRET_NAME} {hint}");
            return Err(QueryError::Unavailable(cause));
        }
        answer::read(response.status(), response.body())
    }

    async fn access(&self, url: &Url) -> Result<Arc<Access>, String> {
        let mut known = self.access.lock().await;
        match &*known {
            Some((to, read, access)) if to == url && read.elapsed() < ACCESS_LIFETIME => {
                Ok(access.clone())
            }
            _ => {
                let access = Arc::new(Access::read(&self.reader, url).await?);
                *known = Some((url.clone(), Instant::now(), access.clone()));
                Ok(access)
            }
        }
    }
}
