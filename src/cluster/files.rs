//! The text of users' files: alone, in folders, or in archives.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use flate2::read::MultiGzDecoder;

use super::Unread;

/// Of one file, and of all that one archive unpacks to.
const MAX_BYTES: u64 = 2 << 30;
const OF_OBJECTS: [&str; 3] = [".yaml", ".yml", ".json"];
const OF_LOGS: [&str; 2] = [".log", "logs.txt"];
const OF_ARCHIVES: [&str; 4] = [".gz", ".tgz", ".tar", ".zip"];

/// Which files of a folder or an archive are opened.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Manifests,
    /// Also `.txt`, under which people save a command's output.
    Objects,
    ObjectsAndLogs,
}

/// Enough to tell what sort of file it is.
const HEAD_BYTES: u64 = 64 << 10;

/// A file that is read as it is parsed, since it may be far larger than what is kept of it.
pub struct TextFile<'a> {
    pub name: &'a str,
    /// How it begins, which is all of a short file.
    pub head: &'a str,
    /// From its start, in UTF-8 if it is text.
    pub bytes: &'a mut dyn BufRead,
}

/// Takes each file, or why it could not be opened. It fails if the file cannot be read to its end.
pub type Each<'a> = dyn FnMut(Result<TextFile, Unread>) -> io::Result<()> + 'a;

fn ends_with(name: &str, endings: &[&str]) -> bool {
    let name = name.to_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

pub fn is_log(name: &str) -> bool {
    ends_with(name.trim_end_matches(".gz"), &OF_LOGS)
}

impl Wanted {
    fn takes(self, name: &str) -> bool {
        let unpacked = name.trim_end_matches(".gz");
        let is_archive = ends_with(unpacked, &OF_ARCHIVES);
        match self {
            _ if is_archive || ends_with(unpacked, &OF_OBJECTS) => true,
            Self::Manifests => false,
            Self::Objects => unpacked.ends_with(".txt") && !is_log(name),
            Self::ObjectsAndLogs => unpacked.ends_with(".txt") || is_log(name),
        }
    }
}

pub fn read(path: &Path, wanted: Wanted, each: &mut Each) {
    if !path.is_dir() {
        return open(path, wanted, each);
    }
    let hidden = |entry: &walkdir::DirEntry| entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with('.');
    for entry in walkdir::WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(|entry| !hidden(entry)) {
        match entry {
            Ok(entry) if entry.path().is_file() && wanted.takes(&entry.file_name().to_string_lossy()) => {
                open(entry.path(), wanted, each);
            }
            Ok(_) => {}
            Err(error) => report(each, path.display().to_string(), error),
        }
    }
}

fn open(path: &Path, wanted: Wanted, each: &mut Each) {
    let name = if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
    let mut opener = Opener { wanted, bytes_left: MAX_BYTES, each };
    if let Err(error) = opener.file(path, &name) {
        report(each, name, error);
    }
}

fn report(each: &mut Each, what: String, error: impl ToString) {
    let _ = each(Err(Unread { what, why: error.to_string() }));
}

fn too_large() -> io::Error {
    io::Error::other("it is larger than the limit of 2 GiB; unpack it, or split it by namespace")
}

struct Opener<'a, 'b> {
    wanted: Wanted,
    bytes_left: u64,
    each: &'a mut Each<'b>,
}

impl Opener<'_, '_> {
    fn file(&mut self, path: &Path, name: &str) -> io::Result<()> {
        if path == Path::new("-") {
            return self.text(name, io::stdin());
        } else if path.metadata()?.len() > MAX_BYTES {
            return Err(too_large());
        }
        let file = File::open(path)?;
        if ends_with(name, &[".tar.gz", ".tgz"]) {
            self.tar(name, MultiGzDecoder::new(file))
        } else if ends_with(name, &[".tar"]) {
            self.tar(name, file)
        } else if ends_with(name, &[".zip"]) {
            self.zip(name, file)
        } else {
            self.text(name, file)
        }
    }

    fn tar(&mut self, name: &str, source: impl Read) -> io::Result<()> {
        // What is passed over must be unpacked too.
        let mut archive = tar::Archive::new(source.take(MAX_BYTES));
        let read = archive.entries()?.try_for_each(|entry| {
            let entry = entry?;
            let path = entry.path()?.display().to_string();
            if entry.header().entry_type().is_file() { self.entry(name, &path, entry) } else { Ok(()) }
        });
        let mut rest = archive.into_inner();
        // Only its end shows whether the archive is whole.
        let read = read.and_then(|()| io::copy(&mut rest, &mut io::sink()).map(drop));
        if rest.limit() == 0 { Err(too_large()) } else { read }
    }

    fn zip(&mut self, name: &str, file: File) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(file)?;
        for number in 0..archive.len() {
            let entry = archive.by_index(number)?;
            let path = entry.name()?.into_owned();
            if entry.is_file() {
                self.entry(name, &path, entry)?;
            }
        }
        Ok(())
    }

    fn entry(&mut self, archive: &str, path: &str, source: impl Read) -> io::Result<()> {
        let name = format!("{archive}/{}", path.trim_start_matches("./"));
        let is_hidden = path.split('/').any(|part| part.starts_with('.') && !matches!(part, "." | ".."));
        if is_hidden || !self.wanted.takes(path) {
            return Ok(());
        }
        let read = match ends_with(path.trim_end_matches(".gz"), &OF_ARCHIVES) {
            true => Err(io::Error::other("it is an archive within an archive; unpack the outer one")),
            false => self.text(&name, source),
        };
        match read {
            Err(error) if self.bytes_left == 0 => return Err(error),
            Err(error) => report(self.each, name, error),
            Ok(()) => {}
        }
        Ok(())
    }

    fn text<'r>(&mut self, name: &str, source: impl Read + 'r) -> io::Result<()> {
        let source: Box<dyn Read + 'r> =
            if ends_with(name, &[".gz"]) { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) };
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        let mut text = decoder.strip_bom(true).build(source).take(self.bytes_left);
        let mut head = Vec::new();
        let read = text.by_ref().take(HEAD_BYTES).read_to_end(&mut head).and_then(|_| {
            let mut bytes = BufReader::new(head.as_slice().chain(&mut text));
            (self.each)(Ok(TextFile { name, head: &String::from_utf8_lossy(&head), bytes: &mut bytes }))?;
            // Only its end shows whether a packed file is whole.
            io::copy(&mut bytes, &mut io::sink()).map(drop)
        });
        self.bytes_left = text.limit();
        if self.bytes_left == 0 { Err(too_large()) } else { read }
    }
}
