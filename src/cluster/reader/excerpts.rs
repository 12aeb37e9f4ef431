//! What a survey of every kind reads beside views: the kinds themselves, excerpts of their objects, and logs.

use serde_json::Value;

use super::{Reader, Source};
use crate::{
    api::Crash,
    cluster::{
        Discovery, Kind, ReadError,
        dump::{Coverage, Dump, excerpts_of},
        logs::telling_lines,
    },
};

impl Reader {
    pub async fn served_kinds(&self) -> Result<Discovery, ReadError> {
        let kinds = match &self.source {
            Source::Live(server) => return Ok(server.served_kinds().await?),
            Source::Dump(dump) if !dump.is_collected(&self.cluster) => dump.kinds_in_files(),
            Source::Dump(_) => self.coverage().map(|it| it.kinds.clone()).unwrap_or_default(),
        };
        Ok(Discovery { kinds, silent_groups: Vec::new() })
    }

    /// `None` unless it reads a dump of `collect`.
    pub fn collected(&self) -> Option<&Dump> {
        match &self.source {
            Source::Dump(dump) if dump.is_collected(&self.cluster) => Some(dump),
            Source::Dump(_) | Source::Live(_) => None,
        }
    }

    /// Dumps of releases before 0.4.0 have none.
    pub fn coverage(&self) -> Option<&Coverage> {
        self.collected()?.coverage.get(&*self.cluster)
    }

    /// A reader of whole objects, or of a dump's excerpts in their place.
    pub fn of_excerpts(&self) -> Self {
        match self.collected() {
            Some(_) => Self { cluster: excerpts_of(&self.cluster).into(), ..self.clone() },
            None => self.clone(),
        }
    }

    pub fn record_excerpt(&self, excerpt: &Value) {
        self.shared.recorder.iter().for_each(|recorder| recorder.excerpt(&self.cluster, excerpt));
    }

    pub fn record_coverage(&self, coverage: impl FnOnce() -> Coverage) {
        if let Some(recorder) = &self.shared.recorder {
            recorder.coverage(&self.cluster, coverage());
        }
    }

    /// The lines of a container's last log that may say why it ended. They are never recorded.
    pub async fn telling_log(&self, pods: &Kind, crash: &Crash) -> Result<Vec<String>, ReadError> {
        match &self.source {
            Source::Live(server) => Ok(telling_lines(&server.log(pods, crash).await?)),
            Source::Dump(dump) => {
                dump.logs.of(crash).ok_or_else(|| ReadError::NotInFiles("kubectl cluster-info dump".to_owned()))
            }
        }
    }
}
