//! A running `unsnag run`.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    sync::atomic::{AtomicU32, Ordering},
};

use crate::{Plane, Process, process::free_port, until};

pub struct Operator {
    pub process: Process,
    port: u16,
}

impl Operator {
    pub(crate) fn start(plane: &Plane, program: &Path, kubeconfig: &str, flags: &[&str]) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let port = free_port();
        let listen = format!("--listen=127.0.0.1:{port}");
        let args = ["run", "--kubeconfig", kubeconfig, &listen].into_iter().chain(flags.iter().copied());
        let log = plane.file(&format!("operator-{}.log", NEXT.fetch_add(1, Ordering::Relaxed)));
        Self { process: Process::spawn(program, args, log), port }
    }

    pub fn ready(mut self) -> Self {
        until("the operator to be ready", || {
            assert!(self.process.exit_status().is_none(), "the operator stopped");
            self.http("/readyz").is_some()
        });
        self
    }

    /// The body of a 200 reply.
    pub fn http(&self, path: &str) -> Option<String> {
        let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", self.port)).ok()?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
        stream.read_to_string(&mut reply).ok()?;
        let (head, body) = reply.split_once("\r\n\r\n")?;
        head.contains(" 200 ").then(|| body.to_owned())
    }

    pub fn metrics(&self) -> String {
        self.http("/metrics").expect("the metrics")
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            log.lines().skip(log.lines().count().saturating_sub(25)).for_each(|line| eprintln!("{line}"));
        }
    }
}
