//! The servers that atalho talks to: real ones from `testbed/`, and stand-ins.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use rustix::process::{Pid, Signal, kill_process};

use super::ANY_PORT;

/// A program that logs to a folder. Dropping it kills it.
pub(crate) struct Testbed(Child, std::path::PathBuf);

impl Testbed {
    /// A script in `testbed/`.
    pub(crate) fn script(name: &str, folder: &Path, arguments: &[&str]) -> Self {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testbed").join(name);
        Self::start(
            Command::new(script).arg(folder).args(arguments),
            &folder.join(format!("{name}.log")),
        )
    }

    pub(crate) fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::create(log).unwrap();
        Self(
            command
                .stdin(Stdio::null())
                .stdout(file.try_clone().unwrap())
                .stderr(file)
                .spawn()
                .unwrap(),
            log.into(),
        )
    }

    /// Waits for as long as it runs, which may include fetching it.
    pub(crate) fn until(mut self, mut is_ready: impl FnMut() -> bool) -> Self {
        for _ in 0..6000 {
            if is_ready() {
                return self;
            }
            assert_eq!(self.0.try_wait().unwrap(), None, "it has ended");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        panic!("it did not get ready");
    }

    pub(crate) fn id(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub(crate) fn succeeds(mut self) {
        assert!(self.0.wait().unwrap().success());
    }

    pub(crate) fn terminate(mut self) {
        kill_process(self.id(), Signal::TERM).unwrap();
        self.0.wait().unwrap();
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
        if std::thread::panicking() {
            eprintln!(
                "--- {}\n{:.4000}",
                self.1.display(),
                fs::read_to_string(&self.1).unwrap_or_default()
            );
        }
    }
}

/// An HTTP server that hands every POST to a function, along with some state.
pub(crate) struct Mock<T> {
    pub(crate) url: String,
    state: Arc<Mutex<T>>,
    _runtime: tokio::runtime::Runtime,
}

impl<T: Send + 'static> Mock<T> {
    pub(crate) fn start(state: T, answer: fn(&mut T, &str, &HeaderMap, &str) -> Response) -> Self {
        let state = Arc::new(Mutex::new(state));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind(ANY_PORT)).unwrap();
        let shared = state.clone();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let handler = async move |uri: Uri, headers: HeaderMap, body: String| {
            answer(&mut shared.lock().unwrap(), uri.path(), &headers, &body)
        };
        runtime.spawn(
            axum::serve(
                listener,
                axum::Router::new().fallback_service(axum::routing::post(handler)),
            )
            .into_future(),
        );
        Self { url, state, _runtime: runtime }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, T> {
        self.state.lock().unwrap()
    }
}
