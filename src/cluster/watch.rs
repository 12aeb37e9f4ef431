//! One watch request, from a known resourceVersion to its end.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use kube::api::{WatchEvent, WatchParams};
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::{ApiError, Connection, Kind, Query};

/// How long after its time a watch may take to end, before it is taken to lag.
const GRACE: Duration = Duration::from_secs(4);
/// A proxy may end a connection that is silent for five minutes.
pub const WATCH_SECONDS: u32 = 290;

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Applied(&'a str),
    Deleted(&'a str),
    /// Nothing else has changed up to this resourceVersion.
    Bookmark(&'a str),
}

pub enum WatchError {
    /// The API server no longer has the changes since that version.
    Expired,
    /// It had begun, and can be taken up from the last version that it brought.
    Broken(ApiError),
    Failed(ApiError),
}

impl Connection {
    /// `Ok` once the API server has ended the watch, which it does after `seconds`.
    pub(super) async fn watch(
        &self,
        kind: &Kind,
        query: &Query,
        version: &str,
        seconds: u32,
        mut each: impl AsyncFnMut(Change),
    ) -> Result<(), WatchError> {
        let params = WatchParams {
            label_selector: query.label_selector(),
            field_selector: query.field_selector(),
            timeout: Some(seconds),
            ..WatchParams::default()
        };
        let begin = async {
            let request = self.collection(kind, &query.namespace).await?.watch(&params, version);
            let request = request.map_err(|error| ApiError::Refused(error.to_string()))?;
            Ok(self.client().request_events::<Box<RawValue>>(request).await?)
        };
        let too_late = |what: &str| ApiError::Unavailable(format!("the watch did not {what} in time"));
        let events = timeout(self.deadline, begin).await.unwrap_or_else(|_| Err(too_late("begin")));
        let mut events = pin!(events.map_err(WatchError::Failed)?);
        let watch = async {
            while let Some(event) = events.next().await {
                match event {
                    Ok(WatchEvent::Added(json) | WatchEvent::Modified(json)) => each(Change::Applied(json.get())).await,
                    Ok(WatchEvent::Deleted(json)) => each(Change::Deleted(json.get())).await,
                    Ok(WatchEvent::Bookmark(mark)) => each(Change::Bookmark(&mark.metadata.resource_version)).await,
                    Ok(WatchEvent::Error(status)) | Err(kube::Error::Api(status)) => {
                        let is_expired = status.code == http::StatusCode::GONE;
                        return Err(if is_expired {
                            WatchError::Expired
                        } else {
                            WatchError::Failed(kube::Error::Api(status).into())
                        });
                    }
                    Err(error @ kube::Error::SerdeError(_)) => return Err(WatchError::Failed(error.into())),
                    Err(error) => return Err(WatchError::Broken(error.into())),
                }
            }
            Ok(())
        };
        let ended = timeout(Duration::from_secs(seconds.into()) + GRACE, watch).await;
        ended.unwrap_or_else(|_| Err(WatchError::Broken(too_late("end"))))
    }
}
