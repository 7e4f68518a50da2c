//! Tokens of another ServiceAccount, for a server that must not see the manager's own.

use std::time::Duration;

use holdkeeper_api::{Kind, k8s};
use kube::api::PostParams;
use serde::Deserialize;
use serde_json::json;

use crate::client::RawObject;
use crate::outbound::Credential;
use crate::{Error, Reader};

const KIND: Kind = Kind::namespaced("", &["v1"], "ServiceAccount", "serviceaccounts");

impl Reader {
    /// A token of a ServiceAccount in Holdkeeper's namespace. The API server stores nothing for it.
    pub async fn request_token(
        &self,
        account: &str,
        lifetime: Duration,
    ) -> Result<Credential, Error> {
        let api = self.api(&KIND, "v1", self.own_namespace());
        let request = json!({"spec": {"expirationSeconds": lifetime.as_secs()}});
        let params = PostParams::default();
        let answer = api
            .create_subresource("token", account, &params, &request)
            .await;
        let answer: RawObject = answer.map_err(|error| Error::from_kube(&KIND, error))?;
        // As a Secret, so that no error quotes it.
        let answer: Answer = answer.decode(&k8s::SECRET)?;
        Credential::bearer(&answer.status.token).ok_or_else(|| Error::Decode {
            kind: "TokenRequest",
            cause: "its token has a control character".to_owned(),
        })
    }
}

#[derive(Deserialize)]
struct Answer {
    status: Issued,
}

#[derive(Deserialize)]
struct Issued {
    token: String,
}
