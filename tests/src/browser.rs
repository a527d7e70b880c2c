//! Drives headless Chromium through its DevTools protocol, over two named pipes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use base64::Engine as _;
use rustix::fs::{CWD, FileType, Mode, mknodat};
use serde_json::{Value, json};
use sortie_fleet::{DEADLINE, require, wait_for};

use crate::project::Project;
use crate::running::Running;

/// One tab, in a profile of its own. Its project must be in a private network, since Chromium would call home.
pub struct Browser<'a> {
    _process: Running<'a>,
    commands: File,
    replies: BufReader<File>,
    session: Option<Value>,
    last_id: u64,
    /// The page's uncaught exceptions, and what its content security policy blocked.
    faults: Vec<String>,
}

impl<'a> Browser<'a> {
    pub fn start(project: &'a Project) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        assert!(project.launcher().len() > 1, "a browser needs a fleet with a private network");
        let folder =
            project.outside(&format!("browser.{}", STARTED.fetch_add(1, Ordering::Relaxed)));
        fs::create_dir(&folder).expect("cannot make the browser's folder");
        for name in ["commands", "replies"] {
            mknodat(CWD, folder.join(name), FileType::Fifo, Mode::RWXU, 0)
                .expect("cannot make a pipe");
        }
        let script = r#"exec "$0" --headless --no-sandbox --disable-gpu --disable-background-networking \
            --remote-debugging-pipe --user-data-dir=profile about:blank 3<commands 4>replies"#;
        let shell = project.command("sh").current_dir(&folder).args(["-c", script]);
        let _process = shell.arg(require("chromium", "chromium")).spawn();
        let commands = File::create(folder.join("commands")).expect("cannot open a pipe");
        let replies =
            BufReader::new(File::open(folder.join("replies")).expect("cannot open a pipe"));
        let mut browser =
            Self { _process, commands, replies, session: None, last_id: 0, faults: Vec::new() };
        let target =
            browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached =
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        ["Page.enable", "Runtime.enable", "Log.enable"]
            .iter()
            .for_each(|it| _ = browser.call(it, json!({})));
        browser.resize(1280, 900, false);
        browser
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        self.session.iter().for_each(|session| command["sessionId"] = session.clone());
        write!(self.commands, "{command}\0").expect("the browser has ended");
        self.last_id
    }

    /// Returns null if the command fails, as it may while a page loads. It says yes to every dialog.
    fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).expect("cannot read from the browser");
            assert_eq!(bytes.pop(), Some(0), "the browser has ended");
            let mut message: Value =
                serde_json::from_slice(&bytes).expect("the browser sends JSON");
            let is_blocked = message["params"]["entry"]["source"] == "security";
            match message["method"].as_str() {
                None if message["id"] == id => return message["result"].take(),
                Some("Page.javascriptDialogOpening") => {
                    _ = self.send("Page.handleJavaScriptDialog", json!({"accept": true}))
                }
                Some(method) if is_blocked || method == "Runtime.exceptionThrown" => {
                    self.faults.push(message.to_string())
                }
                _ => {}
            }
        }
    }

    pub fn eval(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// Loads a page, and waits until its script has run.
    pub fn open(&mut self, url: &str) {
        self.eval("window.isOld = true");
        self.call("Page.navigate", json!({"url": url}));
        self.wait_until("!window.isOld && document.readyState === 'complete'");
    }

    #[track_caller]
    pub fn wait_until(&mut self, expression: &str) {
        let started = Instant::now();
        wait_for(expression, || {
            let holds = self.eval(&format!("Boolean({expression})")) == true;
            assert_eq!(self.faults, [""; 0]);
            assert!(
                started.elapsed() < DEADLINE / 2,
                "never {expression} in:\n{}",
                self.text("body")
            );
            holds.then_some(())
        });
    }

    /// What the first element that matches shows.
    pub fn text(&mut self, selector: &str) -> String {
        self.eval(&format!("{}?.innerText", find(selector))).as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, selector: &str, text: &str) {
        self.wait_until(&format!("{}?.innerText.includes({})", find(selector), json!(text)));
    }

    pub fn has(&mut self, selector: &str) -> bool {
        self.eval(&format!("{} !== null", find(selector))) == true
    }

    #[track_caller]
    fn focus(&mut self, selector: &str) {
        let element = find(selector);
        self.wait_until(&format!(
            "document.readyState === 'complete' && ({element}?.focus(), document.activeElement === {element})"
        ));
    }

    /// Activates a link or a button with the keyboard, so everything that a test does can be done without a mouse.
    #[track_caller]
    pub fn press(&mut self, selector: &str) {
        self.focus(selector);
        self.call(
            "Input.dispatchKeyEvent",
            json!({"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13}),
        );
    }

    /// Types over what a field holds.
    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.focus(selector);
        self.eval("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn resize(&mut self, width: u32, height: u32, is_phone: bool) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_phone});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Makes the system prefer `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) {
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// Saves the whole page as a PNG.
    pub fn screenshot(&mut self, path: &Path) {
        let clip = self.eval("({x: 0, y: 0, scale: 1, width: innerWidth, height: document.documentElement.scrollHeight})");
        let shot = self
            .call("Page.captureScreenshot", json!({"captureBeyondViewport": true, "clip": clip}));
        let png = base64::engine::general_purpose::STANDARD
            .decode(shot["data"].as_str().unwrap_or_default());
        fs::write(path, png.expect("a screenshot is base64")).expect("cannot write a screenshot");
    }
}

fn find(selector: &str) -> String {
    format!("document.querySelector({})", json!(selector))
}
