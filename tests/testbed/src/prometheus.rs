//! A real Prometheus on loopback, which scrapes whatever the test exposes.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::json;

use crate::{
    Process,
    process::{Scratch, free_port},
    programs, until,
};

pub struct Prometheus {
    pub url: String,
    exposed: Arc<Mutex<String>>,
    _process: Process,
    _scratch: Scratch,
}

impl Prometheus {
    pub fn start() -> Self {
        let (exporter, scratch, exposed) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Scratch::new(), Arc::<Mutex<String>>::default());
        let job = json!({"job_name": "test", "scrape_interval": "1s", "static_configs": [{"targets": [exporter.local_addr().unwrap()]}]});
        std::fs::write(scratch.path("config"), json!({"scrape_configs": [job]}).to_string()).unwrap();
        let text = exposed.clone();
        std::thread::spawn(move || {
            for mut stream in exporter.incoming().flatten() {
                BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .for_each(drop);
                let _ = write!(
                    stream,
                    "HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n{}",
                    text.lock().unwrap()
                );
            }
        });
        let address = format!("127.0.0.1:{}", free_port());
        let flags = [
            format!("--web.listen-address={address}"),
            format!("--config.file={}", scratch.path("config").display()),
            format!("--storage.tsdb.path={}", scratch.path("data").display()),
        ];
        let process = Process::spawn(&programs::prometheus(), flags, scratch.path("log"));
        until("Prometheus", || process.log().contains("ready to receive") && TcpStream::connect(&address).is_ok());
        Self { url: format!("http://{address}"), exposed, _process: process, _scratch: scratch }
    }

    /// In the text format.
    pub fn expose(&self, series: &str) {
        series.clone_into(&mut self.exposed.lock().unwrap());
    }
}
