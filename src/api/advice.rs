//! What to do about a cause. It is stored as one line, and decided on by what it does and where.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::text::{one_line, quote};

/// What following a piece of advice does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// It looks at something, or is only words.
    #[default]
    None,
    /// It moves a record on, under its policy.
    RecordStep,
    /// It names a flag with which `unsnag fix` goes past a hold.
    FlagOfFix,
    /// It repairs with the caller's rights, past every policy.
    Repairs,
    /// The workload's controller then replaces pods with no check at all.
    RollsUnchecked,
    /// It deletes or overwrites something.
    Destroys,
}

/// The cluster that a command is for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RunIn {
    #[default]
    Target,
    /// The workload cluster of an add-on, whose context we do not know.
    Workload,
    /// A Fleet member that was not looked into.
    Member,
    /// The cluster that holds the record.
    Record,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Program {
    Kubectl,
    Unsnag,
}

/// A command that is ready to paste. Its arguments are quoted for a shell.
#[derive(Clone, Debug)]
pub struct Command {
    program: Program,
    arguments: String,
    input: Option<String>,
    context: Option<String>,
    effect: Effect,
}

const DESTRUCTIVE_VERBS: [&str; 5] = ["delete", "patch", "drain", "create", "taint"];

impl Command {
    pub fn kubectl(namespace: &str, verb: &str) -> Self {
        let scope = if namespace.is_empty() { String::new() } else { format!("-n {} ", quote(namespace)) };
        let effect = if DESTRUCTIVE_VERBS.contains(&verb) { Effect::Destroys } else { Effect::None };
        Self::new(Program::Kubectl, format!("{scope}{verb}"), effect)
    }

    pub fn unsnag(verb: &str) -> Self {
        Self::new(
            Program::Unsnag,
            verb.to_owned(),
            if matches!(verb, "fix" | "undo") { Effect::Repairs } else { Effect::None },
        )
    }

    fn new(program: Program, arguments: String, effect: Effect) -> Self {
        Self { program, arguments, input: None, context: None, effect }
    }

    /// Adds words of our own, such as `-o yaml`.
    pub fn words(self, words: &'static str) -> Self {
        Self { arguments: format!("{} {words}", self.arguments), ..self }
    }

    /// Adds one argument, whatever it holds.
    pub fn value(self, value: &str) -> Self {
        Self { arguments: format!("{} {}", self.arguments, quote(&one_line(value))), ..self }
    }

    pub fn reading(self, input: &str) -> Self {
        Self { input: Some(one_line(input)), ..self }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(input) = &self.input {
            write!(f, "printf %s {} | ", quote(input))?;
        }
        let context = self.context.as_ref().map(|it| format!(" --context {}", quote(it))).unwrap_or_default();
        match self.program {
            Program::Kubectl => write!(f, "kubectl{context} {}", self.arguments),
            Program::Unsnag => write!(f, "unsnag {}{context}", self.arguments),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Advice {
    text: String,
    /// They follow the text.
    commands: Vec<Command>,
    pub effect: Effect,
    pub cluster: RunIn,
}

/// What a person does to move a record on.
#[derive(Clone, Copy, strum::EnumIter)]
pub enum RecordStep {
    Approve,
    SeeRings,
    SeePolicy,
    Retry,
}

impl RecordStep {
    fn text_and_verb(self) -> (&'static str, &'static str) {
        match self {
            Self::Approve => ("To let the plan run: ", "approve"),
            Self::SeeRings => ("See what the earlier rings wait for: ", "status"),
            Self::SeePolicy => ("See what has stopped its policy: ", "status"),
            Self::Retry => ("Once the cause is fixed: ", "retry"),
        }
    }

    pub fn advice(self, record: &str) -> Advice {
        let (text, verb) = self.text_and_verb();
        let command = match self {
            Self::Approve | Self::Retry => Command::unsnag(verb).value(record),
            Self::SeeRings | Self::SeePolicy => Command::unsnag(verb),
        };
        Advice { text: text.to_owned(), commands: vec![command], effect: Effect::RecordStep, cluster: RunIn::Record }
    }
}

const IN_WORKLOAD_CLUSTER: &str = "In the workload cluster: ";
const ROLL_UNCHECKED: &str = "For a lasting cure, set updateStrategy.type to RollingUpdate";

impl Advice {
    pub fn words(text: impl AsRef<str>) -> Self {
        Self { text: one_line(text.as_ref()), ..Self::default() }
    }

    pub fn run(text: impl AsRef<str>, command: Command) -> Self {
        let text = format!("{}: ", one_line(text.as_ref()));
        Self { text, effect: command.effect, commands: vec![command], cluster: RunIn::Target }
    }

    /// Goes with advice that names the same setting in a policy.
    pub fn flag_of_fix(flag: &str) -> Self {
        Self { effect: Effect::FlagOfFix, ..Self::words(format!("For `unsnag fix`, that is {flag}.")) }
    }

    /// `place` ends the sentence, and says where the workload is defined.
    pub fn switch_to_rolling_update(place: &str) -> Self {
        Self { effect: Effect::RollsUnchecked, ..Self::words(format!("{ROLL_UNCHECKED} {place}.")) }
    }

    pub fn in_cluster(self, cluster: RunIn) -> Self {
        if self.commands.is_empty() { self } else { Self { cluster, ..self } }
    }

    pub fn with_command(self, command: Command) -> Self {
        Self { effect: command.effect, commands: vec![command], ..self }
    }

    /// Puts the reader's own name for a cluster in place of the hub's.
    pub fn rename_context(&mut self, from: &str, to: &str) {
        // In stored advice, the flag is among the arguments.
        let [from, to] = [from, to].map(|name| format!("--context {} ", quote(&one_line(name))));
        for command in &mut self.commands {
            let arguments = format!("{} ", command.arguments).replace(&from, &to);
            command.arguments = arguments.strip_suffix(' ').unwrap_or(&arguments).to_owned();
        }
    }

    /// Names the context of `cluster` in each command for it, so that none acts on whichever context is current.
    pub fn pin(&mut self, cluster: RunIn, context: &str) {
        if self.cluster == cluster {
            for command in &mut self.commands {
                if !command.arguments.split(' ').any(|word| word.starts_with("--context")) {
                    command.context.get_or_insert_with(|| one_line(context));
                }
            }
        }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.cluster == RunIn::Workload {
            f.write_str(IN_WORKLOAD_CLUSTER)?;
        }
        f.write_str(&self.text)?;
        self.commands.iter().try_for_each(|command| command.fmt(f))
    }
}

impl From<Advice> for String {
    fn from(advice: Advice) -> Self {
        advice.to_string()
    }
}

/// The one reader of advice that comes as text: from a stored record, a dump, or a Runbook's author.
impl From<String> for Advice {
    fn from(line: String) -> Self {
        let (mut cluster, line) = match line.strip_prefix(IN_WORKLOAD_CLUSTER) {
            Some(rest) => (RunIn::Workload, rest),
            None => (RunIn::Target, line.as_str()),
        };
        let (line, own) = match line.rfind(": unsnag ") {
            Some(at) => (&line[..at + 2], line[at + 2..].strip_prefix("unsnag ")),
            None => (line, None),
        };
        let mut pieces = line.split("kubectl ");
        let text = pieces.next().unwrap_or_default().to_owned();
        let kubectl = pieces.map(|arguments| {
            let destroys = arguments.split(' ').any(|word| DESTRUCTIVE_VERBS.contains(&word));
            Command::new(Program::Kubectl, arguments.to_owned(), if destroys { Effect::Destroys } else { Effect::None })
        });
        let unsnag = own.map(|arguments| Command {
            arguments: arguments.to_owned(),
            ..Command::unsnag(arguments.split(' ').next().unwrap_or_default())
        });
        let commands: Vec<_> = kubectl.chain(unsnag).collect();
        let mut effect = commands.iter().map(|command| command.effect).max().unwrap_or_default();
        if line.contains("unsnag fix") {
            effect = effect.max(Effect::FlagOfFix);
        }
        if text.starts_with(ROLL_UNCHECKED) {
            effect = effect.max(Effect::RollsUnchecked);
        } else if <RecordStep as strum::IntoEnumIterator>::iter().any(|step| step.text_and_verb().0 == text) {
            (effect, cluster) = (effect.max(Effect::RecordStep), RunIn::Record);
        }
        Self { text, commands, effect, cluster }
    }
}

/// A status is saved when it differs from the stored one, which holds only the line.
impl PartialEq for Advice {
    fn eq(&self, other: &Self) -> bool {
        String::from(self.clone()) == String::from(other.clone())
    }
}

impl JsonSchema for Advice {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn samples() -> [(Advice, Effect, &'static str); 8] {
        let pod = |verb| Command::kubectl("ns", verb).value("pod/a b");
        [
            (Advice::flag_of_fix("--waive Room"), Effect::FlagOfFix, "For `unsnag fix`, that is --waive Room."),
            (
                Advice::run("Look, or delete it", pod("describe")),
                Effect::None,
                "Look, or delete it: kubectl --context 'my prod' -n ns describe 'pod/a b'",
            ),
            (
                Advice::run("Go", pod("delete")),
                Effect::Destroys,
                "Go: kubectl --context 'my prod' -n ns delete 'pod/a b'",
            ),
            (
                Advice::run("Go", Command::kubectl("", "create").words("-f -").reading("{}")),
                Effect::Destroys,
                "Go: printf %s '{}' | kubectl --context 'my prod' create -f -",
            ),
            (
                Advice::run("Go", Command::unsnag("fix").value("ds/a")),
                Effect::Repairs,
                "Go: unsnag fix ds/a --context 'my prod'",
            ),
            (
                Advice::run("Look", pod("logs")).in_cluster(RunIn::Workload),
                Effect::None,
                "In the workload cluster: Look: kubectl -n ns logs 'pod/a b'",
            ),
            (RecordStep::Retry.advice("r"), Effect::RecordStep, "Once the cause is fixed: unsnag retry r"),
            (
                Advice::switch_to_rolling_update("in its manifest"),
                Effect::RollsUnchecked,
                "For a lasting cure, set updateStrategy.type to RollingUpdate in its manifest.",
            ),
        ]
    }

    #[test]
    fn advice_means_the_same_once_it_has_been_stored() {
        for (advice, effect, pinned) in samples() {
            for mut advice in [Advice::from(advice.to_string()), advice] {
                advice.pin(RunIn::Target, "my prod");
                assert_eq!((advice.effect, advice.to_string().as_str()), (effect, pinned));
                let mut stored = Advice::from(advice.to_string());
                stored.pin(RunIn::Target, "another");
                assert_eq!(stored, advice);
            }
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_line_is_kept_whole(line in "(kubectl |: unsnag |In the workload cluster: |fix |é| |:){0,9}") {
            prop_assert_eq!(Advice::from(line.clone()).to_string(), line);
        }
    }
}
