//! How a request can fail.

use std::error::Error;

use serde::{Deserialize, Serialize};

use super::Kind;
use crate::text::{clip, one_line, redact};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    /// The named object does not exist, in the API server's own words. A proxy's 404 is not this.
    #[error("{0}")]
    NotFound(String),
    /// A 404 that names no object. It proves nothing, since a proxy may have sent it.
    #[error("the answer was a 404 that names no object, as from a proxy")]
    UnknownPath,
    /// Discovery has answered, and does not list the kind.
    #[error("the API server does not serve {0}")]
    NotServed(String),
    #[error("the credentials were not accepted: {0}")]
    Unauthenticated(String),
    /// Our credentials lack the right.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Conflict(String),
    /// Too many requests, or an eviction that a disruption budget forbids.
    #[error("{0}")]
    Throttled(String),
    /// Validation or admission said no.
    #[error("{0}")]
    Refused(String),
    /// There was no clear answer, so a write may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            let first: &dyn Error = &error;
            let deepest = std::iter::successors(Some(first), |error| (*error).source()).last().unwrap_or(first);
            return Self::Unavailable(clip(&one_line(&redact(&deepest.to_string())), 300));
        };
        let message = clip(&one_line(&redact(&status.message)), 1000);
        let names_an_object = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
        match status.code {
            404 if names_an_object => Self::NotFound(message),
            404 => Self::UnknownPath,
            401 => Self::Unauthenticated(message),
            403 if message.contains("is forbidden: User ") => Self::Forbidden(message),
            409 => Self::Conflict(message),
            429 => Self::Throttled(message),
            // A webhook that cannot be reached gives a 500, yet the write surely did not happen.
            500 if message.contains("failed calling webhook") => Self::Refused(message),
            400 | 402..=407 | 411..=422 => Self::Refused(message),
            _ => Self::Unavailable(message),
        }
    }
}

/// Why something could not be read. Dumps store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum ReadError {
    #[error("{0}")]
    Forbidden(String),
    #[error("the API server does not serve {0}")]
    NotServed(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Untrusted(String),
    #[error("not in the files; add the output of `{0}`")]
    NotInFiles(String),
}

impl ApiError {
    /// The object has changed or gone since it was read, so read and decide again.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::NotFound(_))
    }
}

impl ReadError {
    pub(super) fn malformed(kind: &Kind, why: &str) -> Self {
        Self::Malformed(format!("in a {}, {why}", kind.name))
    }

    /// Whether the same read may succeed in a moment.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }
}

impl From<ApiError> for ReadError {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Forbidden(why) => Self::Forbidden(why),
            ApiError::Unauthenticated(_) => Self::Forbidden(error.to_string()),
            ApiError::NotServed(kind) => Self::NotServed(kind),
            ApiError::Refused(why) => Self::Malformed(why),
            other => Self::Unavailable(other.to_string()),
        }
    }
}
