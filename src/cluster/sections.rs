//! Cuts a file into what kubectl may have written to it: documents, logs and errors.

use std::io::{self, BufRead, Read};

use super::logs::SavedLog;
use crate::text::between;

const LOG_START: &str = "==== START logs for container ";
const LOG_END: &str = "==== END logs for container ";
const ERRORS: [&str; 5] =
    ["error: ", "Error from server", "Unable to connect to the server", "The connection to the server ", "Error: "];
const REMARKS: [&str; 3] = ["Warning: ", "No resources found", "Cluster info dumped to "];

/// Compact JSON is all one line.
const PIECE_BYTES: usize = 64 << 10;

pub enum Section {
    /// One YAML document, or JSON documents. Reading from [`Sections`] gives its text.
    Document,
    Log {
        header: String,
        text: String,
    },
    Error(String),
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

/// One bad document does not take the later ones with it. No document is ever held whole.
pub struct Sections<R> {
    source: R,
    /// A line, or a part of a long one. It is empty at the end of the file.
    piece: Vec<u8>,
    /// How much of the piece has been handed over.
    taken: usize,
    line: usize,
    /// `None` between documents.
    seen: Option<Seen>,
    /// Why the source cannot be read any further.
    pub failure: Option<io::Error>,
}

impl<R: BufRead> Sections<R> {
    pub fn new(source: R) -> Self {
        let mut sections = Self { source, piece: Vec::new(), taken: 0, line: 1, seen: None, failure: None };
        sections.advance();
        sections
    }

    /// With the number of its first line. What is left of the document in hand is passed over.
    pub fn next_section(&mut self) -> Option<(usize, Section)> {
        while self.seen.is_some() {
            self.advance_in_document();
        }
        while !self.piece.is_empty() {
            let (line, start) = (self.line, String::from_utf8_lossy(&self.piece).into_owned());
            if !interrupts(&start) {
                self.seen.get_or_insert_default().take(&start);
                return Some((line, Section::Document));
            }
            let whole = self.take_line();
            if let Some(header) = whole.strip_prefix(LOG_START) {
                return Some((line + 1, self.take_log(header)));
            } else if is_error(&whole) {
                return Some((line, Section::Error(whole.trim_end().to_owned())));
            }
        }
        None
    }

    /// Returns whether the next piece begins a line. YAML ends a line at CR or at LF, and CRLF is one ending.
    fn advance(&mut self) -> bool {
        let last = self.piece.last().copied();
        self.piece.clear();
        self.taken = 0;
        let is_ending = |byte: &u8| matches!(byte, b'\n' | b'\r');
        while self.failure.is_none() && self.piece.len() < PIECE_BYTES && !self.piece.last().is_some_and(is_ending) {
            match self.source.fill_buf() {
                Ok([]) => break,
                Ok(bytes) => {
                    let length = bytes.iter().position(is_ending).map_or(bytes.len(), |at| at + 1);
                    self.piece.extend(bytes.iter().take(length));
                    self.source.consume(length);
                }
                Err(error) => self.failure = Some(error),
            }
        }
        self.line += usize::from(last == Some(b'\n') || (last == Some(b'\r') && self.piece != b"\n"));
        last.as_ref().is_some_and(is_ending)
    }

    fn advance_in_document(&mut self) {
        let begins_line = self.advance();
        if self.piece.is_empty() {
            self.seen = None;
        } else if begins_line && !self.piece.starts_with(b" ") {
            let line = String::from_utf8_lossy(&self.piece);
            self.seen.take_if(|seen| interrupts(&line) || seen.ends_before(&line));
            self.seen.iter_mut().for_each(|seen| seen.take(&line));
        }
    }

    /// Logs may hold any bytes.
    fn take_line(&mut self) -> String {
        let mut line = self.piece.clone();
        while !self.advance() && !self.piece.is_empty() {
            line.extend_from_slice(&self.piece);
        }
        String::from_utf8_lossy(&line).into_owned()
    }

    fn take_log(&mut self, header: &str) -> Section {
        let mut text = String::new();
        while !self.piece.is_empty() {
            let line = self.take_line();
            match line.split_once(LOG_END) {
                Some((last, _)) => return Section::Log { header: header.to_owned(), text: text + last },
                None => text.push_str(&line),
            }
        }
        Section::Error("a log is cut short".to_owned())
    }
}

/// Gives the text of the document in hand, and ends with it.
impl<R: BufRead> Read for Sections<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.seen.is_some() && self.taken == self.piece.len() {
            self.advance_in_document();
        }
        let mut rest = self.piece.get(self.taken..).filter(|_| self.seen.is_some()).unwrap_or_default();
        let length = rest.read(buffer)?;
        self.taken += length;
        Ok(length)
    }
}

fn is_error(line: &str) -> bool {
    ERRORS.iter().any(|start| line.starts_with(start)) || is_klog(line, 'E')
}

/// Whether kubectl wrote this line beside its documents.
fn interrupts(line: &str) -> bool {
    let is_remark = REMARKS.iter().any(|start| line.starts_with(start)) || is_klog(line, 'W');
    is_remark || is_error(line) || line.starts_with(LOG_START)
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
pub fn log_in_section<'a>(header: &'a str, text: &'a str) -> Option<SavedLog<'a>> {
    let (namespace, pod) = between(header, " of pod ", " ")?.split_once('/')?;
    Some(SavedLog { of: [namespace, pod, header.split(' ').next()?], is_previous: false, text })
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
