//! Looks at what a finding waits for in another cluster, as from a Fleet hub into a member.

use super::{
    conclude::Clock,
    examine::Survey,
    report::{Finding, Report},
    selection::Selection,
};
use crate::{api::Target, cluster::Reader, runbooks::Registry};

const MOST_PER_FINDING: usize = 20;

/// `open` gives `None` for a context that cannot be reached, which its own survey has reported.
pub async fn look_into_members(
    report: &mut Report,
    contexts: &[String],
    open: impl Fn(&String) -> Option<Reader>,
    clock: Clock,
) {
    for finding in report.all_findings_mut() {
        for remote in finding.waits_for.iter().take(MOST_PER_FINDING) {
            let Some(context) = context_of(&remote.cluster, &finding.cluster, contexts) else { continue };
            let Some(reader) = open(context) else { continue };
            let Target { kind, namespace, name, .. } = &remote.target;
            let selection = Selection { only: format!("{kind}/{name}").parse().ok(), ..Selection::default() };
            let mut found = Survey::new(&Registry::built_in(), &selection, clock).of_cluster(&reader, namespace).await;
            super::link::link(&mut found);
            let with_root = |it: Finding| {
                it.causes
                    .into_iter()
                    .chain(it.chain.root.map(|root| root.cause.seen(format!("The root is the {}", root.object))))
            };
            for mut cause in found.findings.into_iter().flat_map(with_root) {
                let evidence = format!("{} waits for {} in the context {context}", remote.cluster, remote.target);
                cause.evidence.insert(0, evidence);
                cause.pin_advice_to(context);
                cause.places = vec![remote.cluster.clone()];
                finding.member_causes.push(cause);
            }
        }
    }
}

/// The context with the member's name, or with a prefix before it.
fn context_of<'a>(member: &str, hub: &str, contexts: &'a [String]) -> Option<&'a String> {
    let others = || contexts.iter().filter(|context| *context != hub);
    let has_prefix =
        |context: &&String| context.strip_suffix(member).is_some_and(|it| it.ends_with(['-', '_', '/', '@', ':']));
    others().find(|context| *context == member).or(others().find(has_prefix))
}
