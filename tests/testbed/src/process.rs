//! Child processes that cannot outlive us, however we end.

use std::{
    ffi::OsStr,
    fs,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

/// The shell becomes the program, and leaves a watchdog that ends the process group once our pipe closes.
const WATCHED: &str = r#"exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@" 3<&- </dev/null"#;

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn<A: AsRef<OsStr>>(program: &Path, args: impl IntoIterator<Item = A>, log: PathBuf) -> Self {
        let file = fs::File::options().create(true).append(true).open(&log).expect("a log file");
        let mut command = Command::new("sh");
        command.args(["-c", WATCHED, "sh"]).arg(program).args(args).process_group(0);
        // Many control planes share few cores, and most of their time would go to the garbage collector and idle threads.
        command.envs([("GOGC", "400"), ("GOMEMLIMIT", "640MiB"), ("GOMAXPROCS", "1")]);
        command.stdin(Stdio::piped()).stdout(file.try_clone().expect("the log file")).stderr(file);
        Self { child: command.spawn().expect("a shell"), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn signal(&self, name: &str) {
        let sent = Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.id())]).status();
        assert!(sent.is_ok_and(|status| status.success()), "cannot send {name}");
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the state of a child")
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A temporary folder that goes away with us, even after Ctrl-C.
pub struct Scratch {
    folder: tempfile::TempDir,
    sweeper: Child,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("unsnag-").tempdir().expect("a temporary folder");
        let mut command = Command::new("sh");
        // The pause lets the programs that write there be ended first.
        command.args(["-c", r#"read -r _; sleep 1; rm -rf "$1""#, "sh"]).arg(folder.path()).process_group(0);
        let sweeper = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Self { folder, sweeper: sweeper.expect("a shell") }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.sweeper.kill();
        let _ = self.sweeper.wait();
    }
}

/// From below the ephemeral range, where no outgoing connection can take it before its program starts.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate =
        || 10_000 + ((std::process::id() % 100 * 200 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(candidate).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a port")
}
