//! `unsnag undo`.

use std::{io::IsTerminal, process::ExitCode, rc::Rc};

use jiff::Timestamp;

use super::{
    connect::Clusters,
    outcome::{Error, Outcome, confirm, print},
    render,
};
use crate::{
    api::UNDO_ANNOTATION,
    cluster::{ApiError, ApiServer, Kind, LiveCluster, Meta, Purpose, ReadError, Reader, Scope, Served, Write},
    engine::{
        Undo,
        marker::{self, Marker},
    },
    runbooks::leftover,
    survey::Only,
    text::one_line,
};

/// Each takes back one part, or meets a conflict.
const MOST_ROUNDS: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// The object that `diagnose` reports a LeftoverChange on
    #[arg(value_name = "KIND/NAME")]
    object: Only,
    /// The object's name, if it is not given with the kind
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// Its namespace, instead of the context's
    #[arg(long, short)]
    namespace: Option<String>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(clusters: &Clusters, mut args: Args) -> Outcome {
    args.object = args.object.and_name(args.name.take())?;
    let context = clusters.only()?;
    let server: Rc<dyn ApiServer> = Rc::new(LiveCluster::unfenced(context.connection));
    let reader = || Reader::live("", server.clone());
    let (kind, meta) = find(&reader(), args.object, args.namespace.as_ref().unwrap_or(&context.namespace)).await?;
    let target = one_line(&kind.target(&meta).to_string());
    if !marker::is_marked(&meta) {
        return print(&format!("{target} has no change of unsnag's to take back.\n"));
    }
    let Some(mut cause) = leftover::cause(&reader(), &kind, &meta, Timestamp::now()).await? else {
        print(&format!(
            "A repair was active on {target} within the last two minutes. Stop it with `unsnag abort`, or if its process is gone, try again then.\n"
        ))?;
        return Ok(ExitCode::FAILURE);
    };
    let marker = Marker::on(&meta).ok_or_else(|| Error::Usage(format!("{target}: {}", cause.message)))?;
    cause.advice.clear();
    print(&format!("{target}\n{}", render::causes(&[cause])))?;
    if !args.yes && !confirm("Undo it?")? {
        let hint = if std::io::stdin().is_terminal() { "" } else { "; pass --yes to undo without a terminal" };
        return Err(Error::Usage(format!("nothing was changed{hint}")));
    }
    // Its operator may have come back while the question stood.
    if leftover::cause(&reader(), &kind, &meta, Timestamp::now()).await?.is_none() {
        return Err(Error::Usage("a repair is active on it again, so nothing was changed".to_owned()));
    }
    let undone = take_back(&server, &kind, &meta, &marker).await;
    if reader().prefetch(&kind, &meta.namespace, &meta.name).await?.as_ref().is_some_and(marker::is_marked) {
        undone?;
        return Err(Error::Usage(format!(
            "{target} still has {UNDO_ANNOTATION}; put back the values that it holds by hand"
        )));
    }
    if let Err(error) = undone {
        eprintln!("warning: a probe or a Lease may be left: {}", one_line(&error.to_string()));
    }
    print("Undone.\n")
}

/// Where a name fits objects of several kinds, a marked one is meant.
async fn find(reader: &Reader, mut only: Only, namespace: &str) -> Result<(Kind, Meta), Error> {
    let name = only.name.clone().ok_or_else(|| Error::Usage(format!("name one object, such as {}/NAME", only.text)))?;
    let served = reader.served_kinds().await?.kinds;
    only.learn_from(&served);
    let mut found = Vec::new();
    for kind in served.iter().map(Served::to_kind).filter(|kind| only.means(kind)) {
        let meta = reader.prefetch(&kind, if kind.scope == Scope::Cluster { "" } else { namespace }, &name).await?;
        found.extend(meta.map(|meta| (kind, meta)));
    }
    let absent = || Error::Usage(format!("there is no {}; check its name and namespace", only.text));
    found.into_iter().max_by_key(|(_, meta)| marker::is_marked(meta)).ok_or_else(absent)
}

async fn take_back(server: &Rc<dyn ApiServer>, kind: &Kind, meta: &Meta, marker: &Marker) -> Result<(), Error> {
    for _ in 0..MOST_ROUNDS {
        let reader = Reader::live("", server.clone());
        let of_lease = async {
            Undo::of([leftover::lease(&reader, meta).await.map(|it| it.as_ref().map(Write::delete_unchanged))])
        };
        let writes = match leftover::undo(&reader, kind, meta, marker, Timestamp::now()).await.and(of_lease).await {
            Undo::Done => return Ok(()),
            Undo::Blocked(error) => return Err(error.into()),
            Undo::Writes(writes) => writes,
        };
        for write in writes {
            match server.send(&write, Purpose::Undo).await {
                Ok(_) | Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Err(ReadError::Unavailable("the object keeps changing; try again".to_owned()).into())
}
