//! How a command ends, and how it speaks to its caller.

use std::{io::Write as _, process::ExitCode};

use crate::cluster::{ApiError, ReadError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request cannot be met as it stands.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    NamedTwice(#[from] crate::survey::NamedTwice),
    #[error("unsnag is not installed in this cluster; `unsnag diagnose` and `unsnag fix` work without it")]
    NotInstalled,
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Kind(#[from] crate::survey::UnknownKind),
    #[error(transparent)]
    Engine(#[from] crate::engine::Error),
    #[error(transparent)]
    Operator(#[from] crate::operator::Error),
    #[error(transparent)]
    Class(#[from] crate::runbooks::control_planes::class::Error),
    #[error(transparent)]
    Yaml(#[from] serde_saphyr::ser::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Outcome = Result<ExitCode, Error>;

pub const TROUBLE: u8 = 2;

/// Colour is dropped unless the output is a terminal. A reader that has left, such as `head`, is no error.
pub fn print(text: &str) -> Outcome {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

pub fn confirm(question: &str) -> std::io::Result<bool> {
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
