//! How fresh a fact is.

/// The freshest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    /// Everything is read again, past the API server's own cache.
    Relisted,
    /// The API server is asked for everything, and of a long list only for the changes.
    Confirmed,
    /// Watches are trusted. What has none is read again.
    Watched,
    /// Watches are trusted. What has none is read again in turn, about one collection a second.
    AtRest,
    /// The same, but what has heartbeats is not watched, and is seldom read again.
    Quiet,
}
