//! Headless Chromium, through the WebDriver protocol. It can resolve no name.

use std::net::TcpListener;
use std::process::Command;

use base64::prelude::*;
use serde_json::{Value, json};

use super::{ANY_PORT, Testbed, eventually, request};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// Finds what a person would: a visible control by its label or its text, in the topmost dialog if one is open.
const FIND: &str = "
    const scope = [...document.querySelectorAll('dialog[open]')].pop() ?? document;
    const name = (e) => e.ariaLabel ?? e.labels?.[0]?.innerText.split('\\n')[0] ?? e.innerText;
    const controls = [...scope.querySelectorAll('a, button, input, select, summary, [tabindex]')];
    return controls.findLast((e) => e.checkVisibility() && !e.closest('[aria-busy]') && name(e)?.trim().startsWith(arguments[0]));";

pub(crate) struct Browser {
    session: String,
    _driver: Testbed,
    _folder: tempfile::TempDir,
}

impl Browser {
    pub(crate) fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let port = TcpListener::bind(ANY_PORT).unwrap().local_addr().unwrap().port();
        let url = format!("http://127.0.0.1:{port}");
        let driver = Testbed::start(
            Command::new("chromedriver").arg(format!("--port={port}")),
            &folder.path().join("log"),
        );
        let driver = driver.until(|| request("GET", format!("{url}/status"), &[], "").is_ok());
        let path = std::env::var_os("PATH").unwrap();
        let binary = std::env::split_paths(&path)
            .map(|folder| folder.join("chromium"))
            .find(|file| file.exists());
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
            --disable-sync --no-proxy-server --lang=en-US --window-size=1280,860";
        let mut flags = Vec::from_iter(flags.split_whitespace());
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*");
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"binary": binary.expect("chromium is on the PATH"), "args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let body = json!({"capabilities": {"alwaysMatch": wanted}}).to_string();
        let id = request("POST", format!("{url}/session"), &[], &body).unwrap().expect(200)["value"]["sessionId"].take();
        Self {
            session: format!("{url}/session/{}", id.as_str().unwrap()),
            _driver: driver,
            _folder: folder,
        }
    }

    fn try_post(&self, path: &str, body: &Value) -> Result<Value, String> {
        let mut answer =
            request("POST", format!("{}/{path}", self.session), &[], body.to_string()).unwrap();
        if answer.status == 200 { Ok(answer.json["value"].take()) } else { Err(answer.text) }
    }

    pub(crate) fn open(&self, url: &str) {
        self.try_post("url", &json!({"url": url})).unwrap();
    }

    pub(crate) fn run(&self, script: &str) -> Value {
        self.try_post("execute/sync", &json!({"script": script, "args": []})).unwrap()
    }

    /// Waits for the control, which may be drawn anew meanwhile.
    #[track_caller]
    fn act(&self, name: &str, action: &str, body: &Value) {
        eventually(&format!("{name:?} takes a {action}"), || {
            let found = self
                .try_post("execute/sync", &json!({"script": FIND, "args": [name]}))
                .unwrap_or_default();
            found[ELEMENT]
                .as_str()
                .is_some_and(|id| self.try_post(&format!("element/{id}/{action}"), body).is_ok())
        });
    }

    #[track_caller]
    pub(crate) fn click(&self, name: &str) {
        self.act(name, "click", &json!({}));
    }

    /// Types over what a field holds. A line break is the Enter key.
    #[track_caller]
    pub(crate) fn fill(&self, name: &str, text: &str) {
        self.keys(name, &format!("\u{e009}a\u{e000}\u{e003}{text}"));
    }

    #[track_caller]
    pub(crate) fn keys(&self, name: &str, text: &str) {
        self.act(name, "value", &json!({"text": text}));
    }

    pub(crate) fn text(&self) -> String {
        self.run("return document.body.innerText").as_str().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn sees(&self, text: &str) {
        eventually(&format!("the page says {text:?}"), || self.text().contains(text));
    }

    pub(crate) fn emulate(&self, command: &str, parameters: Value) {
        self.try_post(
            "goog/cdp/execute",
            &json!({"cmd": format!("Emulation.{command}"), "params": parameters}),
        )
        .unwrap();
    }

    /// Fails on an error of a script or of the content security policy, on a control without a name, and on a page that
    /// scrolls sideways. With `SCREENSHOTS`, it leaves a picture in that folder.
    #[track_caller]
    pub(crate) fn inspect(&self, name: &str) {
        eventually("it has loaded", || {
            self.run("return !document.querySelector('[aria-busy]') && [...document.images].every((i) => i.naturalWidth)") == true
        });
        if let Some(folder) = std::env::var_os("SCREENSHOTS") {
            let picture = request("GET", format!("{}/screenshot", self.session), &[], "")
                .unwrap()
                .json["value"]
                .take();
            std::fs::write(
                std::path::Path::new(&folder).join(format!("{name}.png")),
                BASE64_STANDARD.decode(picture.as_str().unwrap()).unwrap(),
            )
            .unwrap();
        }
        let log = self.try_post("se/log", &json!({"type": "browser"})).unwrap();
        let faults = Vec::from_iter(
            log.as_array()
                .unwrap()
                .iter()
                .filter(|entry| entry["level"] == "SEVERE" && entry["source"] != "network"),
        );
        assert!(faults.is_empty(), "{name}: {faults:?}");
        let nameless = "[...document.querySelectorAll('a, button, input:not([type=hidden]), select')].filter((e) => !(e.ariaLabel || e.labels?.length || e.textContent)).length";
        assert_eq!(
            self.run(&format!(
                "return [{nameless}, document.documentElement.scrollWidth > innerWidth]"
            )),
            json!([0, false]),
            "{name}"
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = [
                ("execute/sync", json!({"script": "return document.body.innerText", "args": []})),
                ("se/log", json!({"type": "browser"})),
            ];
            eprintln!(
                "--- the browser\n{:.3000}",
                format!("{:?}", state.map(|(path, body)| self.try_post(path, &body)))
            );
        }
        drop(request("DELETE", self.session.clone(), &[], ""));
    }
}
