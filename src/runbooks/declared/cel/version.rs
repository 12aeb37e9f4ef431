//! Semantic versions.

use cel::objects::Opaque;
use semver::BuildMetadata;

#[derive(Debug, PartialEq, Eq)]
pub struct Version(pub semver::Version);

impl Opaque for Version {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Semver"
    }
}

impl Version {
    /// Its build takes no part in any comparison.
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self(semver::Version { build: BuildMetadata::EMPTY, ..text.parse().ok()? }))
    }

    /// Also takes a `v` in front, leading zeros, and a version without its minor or patch.
    pub fn normalized(text: &str) -> Option<Self> {
        let without_zeros = |part: &str| match part.trim_start_matches('0') {
            rest if rest.len() == part.len() || rest.starts_with(|c: char| c.is_ascii_digit()) => rest.to_owned(),
            rest => format!("0{rest}"),
        };
        let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
        if parts.len() < 3 && parts.last()?.contains(['+', '-']) {
            return None;
        }
        parts.resize(3, "0".to_owned());
        Self::parse(&parts.join("."))
    }
}
