//! Cuts a file into what kubectl may have written to it: documents, logs and errors.

use super::logs::SavedLog;
use crate::text::between;

pub const LOG_START: &str = "==== START logs for container ";
const LOG_END: &str = "==== END logs for container ";
const ERRORS: [&str; 5] =
    ["error: ", "Error from server", "Unable to connect to the server", "The connection to the server ", "Error: "];
const REMARKS: [&str; 3] = ["Warning: ", "No resources found", "Cluster info dumped to "];

const MOST_SECTIONS: usize = 2_000_000;

pub enum Section<'a> {
    /// One YAML document, or JSON documents.
    Document(&'a str),
    Log(SavedLog<'a>),
    Error(&'a str),
}

/// What the document in hand has shown of itself.
#[derive(Default)]
struct Seen {
    is_json: bool,
    has_directive: bool,
    has_version: bool,
    /// It has a kind, or the items of a List.
    has_body: bool,
}

/// Each with the number of its first line. One bad document does not take the later ones with it.
pub fn sections(text: &str) -> Vec<(usize, Section<'_>)> {
    let (mut sections, mut seen) = (Vec::new(), Seen::default());
    let (mut start, mut start_line, mut offset, mut line_number) = (0, 1, 0, 1);
    let mut log_header: Option<&str> = None;
    for line in text.split_inclusive(['\n', '\r']) {
        let end = offset + line.len();
        // YAML ends a line at CR or at LF, and CRLF is one ending.
        let next_line = line_number + usize::from(!(line.ends_with('\r') && text[end..].starts_with('\n')));
        let is_error = ERRORS.iter().any(|start| line.starts_with(start)) || is_klog(line, 'E');
        let is_remark = REMARKS.iter().any(|start| line.starts_with(start)) || is_klog(line, 'W');
        if let Some(header) = log_header {
            if let Some(at) = line.find(LOG_END) {
                sections.extend(log(header, &text[start..offset + at]).map(|log| (start_line, log)));
                (start, start_line, log_header) = (end, next_line, None);
            }
        } else if is_error || is_remark || line.starts_with(LOG_START) {
            sections.extend(document(&text[start..offset]).map(|document| (start_line, document)));
            sections.extend(is_error.then(|| (line_number, Section::Error(line.trim_end()))));
            log_header = line.strip_prefix(LOG_START);
            (start, start_line, seen) = (end, next_line, Seen::default());
        } else {
            if seen.ends_before(line) {
                sections.extend(document(&text[start..offset]).map(|document| (start_line, document)));
                (start, start_line, seen) = (offset, line_number, Seen::default());
            }
            seen.take(line);
        }
        (offset, line_number) = (end, next_line);
        if sections.len() >= MOST_SECTIONS {
            sections.push((
                line_number,
                Section::Error("more than 2 million documents follow one another; split the file"),
            ));
            return sections;
        }
    }
    sections.push((
        start_line,
        log_header.map_or(Section::Document(&text[start..]), |_| Section::Error("a log is cut short")),
    ));
    sections
}

fn document(text: &str) -> Option<Section<'_>> {
    (!matches!(text.trim(), "" | "---")).then_some(Section::Document(text))
}

impl Seen {
    /// `kubectl get >>` leaves no `---` between two outputs.
    fn ends_before(&mut self, line: &str) -> bool {
        let is_marker =
            line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace));
        let is_whole = self.has_version && self.has_body;
        (is_marker && !std::mem::take(&mut self.has_directive))
            || (line.starts_with("apiVersion:") && (is_whole || self.is_json))
            || (line.starts_with('{') && is_whole)
    }

    fn take(&mut self, line: &str) {
        self.has_directive |= line.starts_with("%YAML");
        self.is_json |= line.starts_with('{');
        self.has_version |= line.starts_with("apiVersion:");
        self.has_body |= line.starts_with("kind:") || line.starts_with("items:");
    }
}

/// Such as `E0310 11:57:00.120000`.
fn is_klog(line: &str, level: char) -> bool {
    let date = line.strip_prefix(level).and_then(|rest| rest.split_once(' ')).map(|(date, _)| date);
    date.is_some_and(|date| date.len() == 4 && date.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The header goes on as `NAME of pod NAMESPACE/NAME ====`.
fn log<'a>(header: &'a str, text: &'a str) -> Option<Section<'a>> {
    let (namespace, pod) = between(header, " of pod ", " ")?.split_once('/')?;
    Some(Section::Log(SavedLog { of: [namespace, pod, header.split(' ').next()?], is_previous: false, text }))
}

/// A log that is a file of its own, as in a support bundle or from `oc adm must-gather`.
pub fn log_in_file<'a>(name: &'a str, text: &'a str) -> Option<SavedLog<'a>> {
    let parts: Vec<_> = name.trim_end_matches(".gz").strip_suffix(".log")?.split('/').collect();
    let (of, is_previous) = match *parts.as_slice() {
        [.., "pods", "logs", namespace, pod, file] => {
            let previous = file.strip_suffix("-previous");
            ([namespace, pod, previous.unwrap_or(file)], previous.is_some())
        }
        [.., namespace, "pods", pod, container, _, "logs", run] => ([namespace, pod, container], run == "previous"),
        _ => return None,
    };
    Some(SavedLog { of, is_previous, text })
}
