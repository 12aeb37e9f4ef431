//! The arguments that say which targets `diagnose` and `collect` are about.

use super::{outcome::Error, runbooks::Sources};
use crate::{
    api::Selector,
    runbooks::Registry,
    survey::{Only, Selection},
};

#[derive(clap::Args)]
pub struct Targets {
    /// One object of any kind, such as daemonset/antrea-agent, or one kind
    #[arg(value_name = "KIND/NAME")]
    only: Option<Only>,
    /// The object's name, if it is not given with the kind
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// The namespace to read, instead of the context's
    #[arg(long, short)]
    namespace: Option<String>,
    /// Read every namespace
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only targets with these labels, such as app=web,tier!=db
    #[arg(long, short = 'l')]
    selector: Option<Selector>,
    #[command(flatten)]
    sources: Sources,
}

impl Targets {
    pub fn resolve(&self) -> Result<(Selection, Registry), Error> {
        let Self { only, name, namespace, all_namespaces, selector, sources } = self;
        let registry = sources.registry()?;

        let only = only.clone().map(|only| only.and_name(name.clone())).transpose()?;
        let (namespace, selector) = (namespace.clone(), selector.clone());
        Ok((Selection { only, namespace, all_namespaces: *all_namespaces, selector }, registry))
    }
}
