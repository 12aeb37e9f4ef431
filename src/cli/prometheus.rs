//! The flags that say where Prometheus is.

use std::{path::PathBuf, rc::Rc};

use super::outcome::Error;
use crate::cluster::{MetricSource, Prometheus};

#[derive(clap::Args)]
#[group(id = "prometheus")]
pub struct Args {
    /// The Prometheus server for rollout metrics, such as http://prometheus.monitoring:9090
    #[arg(long, value_name = "URL")]
    prometheus_url: Option<String>,
    /// Headers for Prometheus, one `Name: value` on each line
    #[arg(long, value_name = "FILE", requires = "prometheus_url")]
    prometheus_headers_file: Option<PathBuf>,
}

impl Args {
    pub fn open(&self) -> Result<Option<Rc<dyn MetricSource>>, Error> {
        let Some(url) = &self.prometheus_url else { return Ok(None) };
        Ok(Some(Rc::new(Prometheus::new(url, self.prometheus_headers_file.clone()).map_err(Error::Usage)?)))
    }
}
