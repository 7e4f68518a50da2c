//! The forms in which the API server answers.

use http::{HeaderValue, Response, header};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    Json,
    Protobuf,
}

impl Encoding {
    pub fn of<B>(response: &Response<B>) -> Self {
        let media = response.headers().get(header::CONTENT_TYPE);
        match media.map(HeaderValue::as_bytes) {
            Some(media) if media.starts_with(b"application/vnd.kubernetes.protobuf") => {
                Self::Protobuf
            }
            _ => Self::Json,
        }
    }

    /// An `Accept` header. Something in between may speak only JSON.
    pub fn or_json(self) -> HeaderValue {
        HeaderValue::from_static(match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/vnd.kubernetes.protobuf, application/json",
        })
    }
}
