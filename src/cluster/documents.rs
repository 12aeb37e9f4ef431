//! Users' files, as documents: YAML or JSON, one or several, as people save them.

use std::{
    io,
    io::{BufRead, BufReader, Read},
    path::PathBuf,
};

pub use super::document::Document;
use super::{
    Unread, files,
    files::{TextFile, Wanted},
    logs::{Logs, SavedLog},
    sections::{Section, Sections, log_in_file, log_in_section},
    yaml::YamlBudget,
};
use crate::text::{clip, redact};

/// The folder of a troubleshoot.sh support bundle that holds its objects.
const BUNDLE: &str = "cluster-resources/";

/// A longer file without objects is taken for an unrelated one, such as a chart's values.
const LINES_OF_AN_ERROR: usize = 3;
/// Of one file. The rest of it is not read.
const MOST_FAULTS: usize = 100;
/// In bytes. JSON that begins later is read as the YAML that it also is.
const JSON_SHOWS_WITHIN: u64 = 4 << 10;

/// Hands over each document with the file and line where it starts, and returns what could not be read.
pub fn read(paths: &[PathBuf], each: &mut dyn FnMut(&str, Document)) -> Vec<Unread> {
    let mut unread = Vec::new();
    for path in paths {
        files::read(path, Wanted::Manifests, &mut |file| match file {
            Ok(file) => parse(file.name, file.bytes, None, &mut unread, each),
            Err(failure) => {
                unread.push(failure);
                Ok(())
            }
        });
    }
    unread
}

/// The same for what was saved from a cluster, where an empty file is what a failed command leaves.
pub fn read_saved(paths: &[PathBuf], mut logs: Option<&mut Logs>, each: &mut dyn FnMut(&str, Document)) -> Vec<Unread> {
    let wanted = if logs.is_some() { Wanted::ObjectsAndLogs } else { Wanted::Objects };
    let mut all_unread = Vec::new();
    for path in paths {
        let (mut unread, mut is_bundle) = (Vec::new(), false);
        files::read(path, wanted, &mut |file| match file {
            Ok(file) => {
                is_bundle |= file.name.contains(BUNDLE);
                let is_named = file.name == path.to_string_lossy();
                read_one_saved(file, is_named, logs.as_deref_mut(), &mut unread, each)
            }
            Err(failure) => {
                unread.push(failure);
                Ok(())
            }
        });
        // A bundle's other files are whatever its author chose to collect.
        let matters = |gap: &Unread| !is_bundle || gap.what.contains(BUNDLE) || gap.what == path.to_string_lossy();
        all_unread.extend(unread.into_iter().filter(matters));
    }
    all_unread
}

/// `is_named` if the user gave this very file, and not its folder or archive.
fn read_one_saved(
    TextFile { name, head, bytes }: TextFile,
    is_named: bool,
    logs: Option<&mut Logs>,
    unread: &mut Vec<Unread>,
    each: &mut dyn FnMut(&str, Document),
) -> io::Result<()> {
    let why = if let Some(log) = log_in_file(name, "") {
        let mut text = Vec::new();
        bytes.read_to_end(&mut text)?;
        logs.into_iter().for_each(|logs| logs.add(&SavedLog { text: &String::from_utf8_lossy(&text), ..log }));
        return Ok(());
    } else if files::is_log(name) && !is_named {
        return read_logs_only(bytes, logs);
    } else if name.ends_with(".txt") && !is_named && !begins_like_objects(head) {
        return Ok(());
    } else if name.contains(BUNDLE) && name.ends_with("-errors.json") {
        if matches!(head.trim(), "" | "null" | "[]" | "{}") {
            return Ok(());
        }
        format!("the bundle could not be collected whole: {}", clip(&redact(head), 300))
    } else if head.trim().is_empty() {
        "it is empty, as after a command that failed".to_owned()
    } else {
        let (mut has_object, mut has_other) = (false, false);
        parse(name, bytes, logs, unread, &mut |origin, document| {
            *(if document.field("kind").is_empty() { &mut has_other } else { &mut has_object }) = true;
            each(origin, document);
        })?;
        // A line such as `kubectl: command not found` is valid YAML.
        if has_object || !has_other || name.contains(BUNDLE) || head.trim().lines().count() > LINES_OF_AN_ERROR {
            return Ok(());
        }
        "it holds no object, and may be the error of a command that failed".to_owned()
    };
    unread.push(Unread { what: name.to_owned(), why });
    Ok(())
}

fn read_logs_only(bytes: impl BufRead, mut logs: Option<&mut Logs>) -> io::Result<()> {
    let mut sections = Sections::new(bytes);
    while let Some((_, section)) = sections.next_section() {
        if let (Section::Log { header, text }, Some(logs)) = (section, &mut logs) {
            log_in_section(&header, &text).iter().for_each(|log| logs.add(log));
        }
    }
    sections.failure.map_or(Ok(()), Err)
}

fn begins_like_objects(text: &str) -> bool {
    text.lines().take(LINES_OF_AN_ERROR).any(|line| ["{", "apiVersion:", "kind:"].iter().any(|it| line.starts_with(it)))
}

/// Adds each bad part to `unread`, and fails if the rest of the file cannot be read.
pub fn parse(
    name: &str,
    bytes: impl BufRead,
    mut logs: Option<&mut Logs>,
    unread: &mut Vec<Unread>,
    each: &mut dyn FnMut(&str, Document),
) -> io::Result<()> {
    let (mut sections, mut budget, most) =
        (Sections::new(bytes), YamlBudget::for_one_file(), unread.len() + MOST_FAULTS);
    while let Some((first_line, section)) = sections.next_section() {
        let origin = format!("{name}:{first_line}");
        let result = match section {
            Section::Document => parse_documents(&mut sections, &mut budget, &mut |document| each(&origin, document))?,
            Section::Error(line) => {
                Err((1, format!("it holds an error in place of objects: {}", clip(&redact(&line), 300))))
            }
            Section::Log { header, text } => {
                logs.iter_mut().zip(log_in_section(&header, &text)).for_each(|(logs, log)| logs.add(&log));
                Ok(())
            }
        };
        if let (Err((line, why)), None) = (result, &sections.failure) {
            unread.push(Unread { what: format!("{name}:{}", first_line + line.max(1) - 1), why });
        }
        if budget.is_spent() || unread.len() >= most {
            break;
        }
    }
    sections.failure.map_or(Ok(()), Err)
}

/// The inner error has a line number.
fn parse_documents(
    section: &mut Sections<impl BufRead>,
    budget: &mut YamlBudget,
    each: &mut dyn FnMut(Document),
) -> io::Result<Result<(), (usize, String)>> {
    let mut bytes = Vec::new();
    section.by_ref().take(JSON_SHOWS_WITHIN).read_to_end(&mut bytes)?;
    let head = String::from_utf8_lossy(&bytes);
    let first_object = head.trim_start().trim_start_matches('[').trim_start().strip_prefix('{');
    let result = if first_object.is_some_and(|rest| rest.trim_start().starts_with('"')) {
        // Unlike YAML, this allows one object to follow another, as `cat` and `cluster-info dump` leave them.
        let mut documents =
            serde_json::Deserializer::from_reader(BufReader::new(bytes.as_slice().chain(section))).into_iter();
        let parsed = documents.try_for_each(|document| document.map(&mut *each));
        parsed.map_err(|error: serde_json::Error| match error.is_eof() {
            true => (error.line(), "it is cut short; save it again".to_owned()),
            false => (error.line(), error.to_string()),
        })
    } else {
        section.read_to_end(&mut bytes)?;
        // What was read before a failure may be half a document, and still be valid YAML.
        if let Some(failure) = section.failure.take() {
            return Err(failure);
        }
        let not_text = |_| io::Error::other("it is not text in UTF-8 or UTF-16; if it is an archive, unpack it");
        match str::from_utf8(&bytes).map_err(not_text)? {
            text if matches!(text.trim(), "" | "---") => Ok(()),
            text => budget.parse::<Option<Document>>(text).map(|document| document.into_iter().for_each(each)),
        }
    };
    Ok(result.map_err(|(line, why)| {
        let why = why.split(" at line ").next().unwrap_or_default();
        // A type error quotes the value, which may be a credential.
        (line, if why.contains(['"', '`']) { "expected a Kubernetes object or List" } else { why }.to_owned())
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn names(text: &str) -> (Vec<String>, Vec<String>) {
        let (mut names, mut unread) = (Vec::new(), Vec::new());
        // A small buffer has lines, and their endings, arrive in parts.
        parse("f", BufReader::with_capacity(3, text.as_bytes()), None, &mut unread, &mut |_, document| {
            let name = |object: Value| format!("{}/{}", object["kind"], object["name"]).replace('"', "");
            names.extend(document.into_objects().map(name));
        })
        .unwrap();
        (names, unread.into_iter().map(|unread| unread.what).collect())
    }

    #[test]
    fn every_way_of_saving_two_pods_reads_the_same() {
        for text in [
            "kind: Pod\nname: a\n---\nkind: Pod\nname: b\n",
            "kind: Pod\rname: a\r---\rkind: Pod\rname: b\r",
            "# pods\r\n---\r\nkind: Pod\r\nname: a\r\n--- # next\r\n\r\n---\r\nkind: Pod\r\nname: b\r\n...\r\n",
            "%YAML 1.2\n---\nitems:\n- {kind: Pod, name: a}\n- {kind: Pod, name: b}\nkind: List\n",
            "apiVersion: v1\nkind: Pod\nname: a\napiVersion: v1\nitems:\n- {kind: Pod, name: b}\nkind: List\n",
            "Warning: v1 is deprecated: use v2\napiVersion: v1\nkind: Pod\nname: a\n{\"kind\": \"Pod\", \"name\": \"b\"}\n",
            "No resources found in a namespace.\n{\"kind\": \"Pod\", \"name\": \"a\"}\napiVersion: v1\nkind: Pod\nname: b\n",
            r#"[{"kind": "Pod", "name": "a"}, {"kind": "Pod", "name": "b"}]"#,
            "kind: Pod\nname: a\n==== START logs for container c of pod n/a ====\nerror: x\n---\n}==== END logs for container c of pod n/a ====\nkind: Pod\nname: b\n",
            r#"{"kind": "PodList", "items": [{"name": "a"}]} {"kind": "Pod", "name": "b"} {"kind": "List", "items": null}"#,
        ] {
            assert_eq!(names(text), (vec!["Pod/a".to_owned(), "Pod/b".to_owned()], vec![]), "{text}");
        }
    }

    #[test]
    fn a_bad_document_is_named_by_its_line_and_the_rest_is_read() {
        let text = "kind: Pod\nname: a\n---\nkind: Pod\nname: b: c\n---\nkind: Pod\nname: d\n";
        for ending in ["\n", "\r\n", "\r"] {
            let expected = (vec!["Pod/a".to_owned(), "Pod/d".to_owned()], vec!["f:5".to_owned()]);
            assert_eq!(names(&text.replace('\n', ending)), expected, "{ending:?}");
        }
    }

    #[test]
    fn a_line_of_any_length_is_one_line() {
        for pad in [65_500, 65_509, 65_536, 200_000].map(|length| "x".repeat(length)) {
            let text = format!(
                "{{\"pad\": \"{pad}error: é\", \"kind\": \"Pod\", \"name\": \"a\"}}\nWarning: {pad}\nerror: {pad}\nkind: Pod\nname: b\n"
            );
            assert_eq!(names(&text), (vec!["Pod/a".to_owned(), "Pod/b".to_owned()], vec!["f:3".to_owned()]));
        }
    }

    #[test]
    fn a_document_that_breaks_off_with_its_source_is_not_handed_over() {
        struct Broken;
        impl Read for Broken {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(io::Error::other("broken"))
            }
        }
        for text in ["kind: Pod\n---\nkind: Pod\nname: ha", "{\"kind\": \"Pod\"}\n{\"kind\": \"Pod\""] {
            let (mut documents, mut unread) = (0, Vec::new());
            let read = parse("f", BufReader::new(text.as_bytes().chain(Broken)), None, &mut unread, &mut |_, _| {
                documents += 1
            });
            assert_eq!((read.unwrap_err().to_string().as_str(), documents, unread), ("broken", 1, vec![]));
        }
    }

    #[test]
    fn nesting_and_alias_bombs_are_refused() {
        let deep = format!("a: {}{}", "[".repeat(5000), "]".repeat(5000));
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(", "));
        let bomb = format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>());
        for text in [format!("{{\"a\": {}", "[".repeat(5000)), deep, bomb] {
            assert_eq!(names(&text).1.len(), 1);
        }
    }

    #[test]
    fn the_aliases_of_a_file_are_bounded_in_bytes_and_over_all_of_its_documents() {
        let repeating = |value: &str, times| format!("---\na: &a {value}\nb: [{}]\n", vec!["*a"; times].join(","));
        let list = format!("[{}]", ["1"; 150].join(","));
        for (text, is_refused) in [
            (repeating(&"x".repeat(100_000), 15_000), true),
            (repeating(&"x".repeat(10_000), 90).repeat(50), true),
            (repeating(&list, 90).repeat(1000), true),
            (repeating(&"x".repeat(10_000), 90), false),
            (repeating("{app: web, tier: front}", 3).repeat(2000), false),
        ] {
            let mut unread = Vec::new();
            parse("f", text.as_bytes(), None, &mut unread, &mut |_, _| {}).unwrap();
            let refusals: Vec<_> =
                unread.iter().map(|it| it.why.contains("the rest of the file is not read")).collect();
            assert_eq!(refusals, Vec::from_iter(is_refused.then_some(true)), "{unread:?}");
        }
    }
}
