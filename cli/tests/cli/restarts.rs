//! Restarts under a stand-in for systemd, which holds the listeners. `ansible/tests` has the real one.

use std::io::{BufRead, BufReader, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use command_fds::{CommandFdExt, FdMapping};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

struct Supervisor {
    home: tempfile::TempDir,
    socket: UnixDatagram,
    held: Vec<OwnedFd>,
    child: Option<Child>,
}

impl Supervisor {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let socket = UnixDatagram::bind(home.path().join("notify")).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { home, socket, held: Vec::new(), child: None }
    }

    fn restart(&mut self, words: &str) {
        if let Some(old) = &self.child {
            kill_process(Pid::from_child(old), Signal::TERM).unwrap();
            self.hear("STOPPING=1");
            assert!(self.child.take().unwrap().wait().unwrap().success());
        }
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"LISTEN_PID=$$ exec "$@""#, "-", env!("CARGO_BIN_EXE_atalho")])
            .args(words.split(' '));
        command.env_clear().current_dir(self.home.path()).stdout(Stdio::null());
        command.envs([
            ("ATALHO_DATA", "data"),
            ("ATALHO_OPS", ANY_PORT),
            ("ATALHO_LOG_LEVEL", "error"),
        ]);
        command
            .env("NOTIFY_SOCKET", self.home.path().join("notify"))
            .env("LISTEN_FDS", self.held.len().to_string());
        command.envs(
            (!self.held.is_empty())
                .then(|| ("LISTEN_FDNAMES", vec!["kept"; self.held.len()].join(":"))),
        );
        let mappings = self
            .held
            .iter()
            .zip(3..)
            .map(|(held, child_fd)| FdMapping { parent_fd: held.try_clone().unwrap(), child_fd });
        self.child = Some(command.fd_mappings(mappings.collect()).unwrap().spawn().unwrap());
        self.hear("READY=1");
        self.hear("WATCHDOG=1");
    }

    fn hear(&mut self, word: &str) {
        let mut text = [0; 256];
        while !text.starts_with(word.as_bytes()) {
            let mut room = [MaybeUninit::uninit(); 256];
            let mut extras = RecvAncillaryBuffer::new(&mut room);
            match recvmsg(
                &self.socket,
                &mut [IoSliceMut::new(&mut text)],
                &mut extras,
                RecvFlags::CMSG_CLOEXEC,
            ) {
                Err(rustix::io::Errno::INTR) => continue,
                received => received.unwrap(),
            };
            for extra in extras.drain() {
                if let RecvAncillaryMessage::ScmRights(descriptors) = extra {
                    self.held.extend(descriptors);
                }
            }
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.child.iter_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
    }
}

fn free_address() -> SocketAddr {
    TcpListener::bind(own_address()).unwrap().local_addr().unwrap()
}

/// Asks until it is `done`, and never asks twice. It keeps a connection until it is told not to.
fn visit(address: SocketAddr, keeps_alive: bool, answered: &AtomicUsize, done: &AtomicBool) {
    let mut connection = None;
    while !done.load(Relaxed) {
        let mut stream = connection
            .take()
            .unwrap_or_else(|| BufReader::new(TcpStream::connect(address).unwrap()));
        stream.get_ref().set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.get_mut().write_all(b"GET /n0 HTTP/1.1\r\nHost: h\r\n\r\n").unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(stream.read_line(&mut head).unwrap() > 0, "closed after {head:?}");
        }
        assert!(head.contains(&target(0)), "{head}");
        connection = (keeps_alive && !head.contains("Connection: close")).then_some(stream);
        answered.fetch_add(1, Relaxed);
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn restarts_fail_no_request_whatever_becomes_of_the_driver_and_the_threads() {
    let control = Server::control(&[]);
    let address = free_address();
    let mut supervisor = Supervisor::new();
    control.api().create_numbered(0..1);
    let node = format!(
        "node --control {} --key-file {}",
        control.url("api"),
        control.data().join("admin.key").display()
    );
    supervisor.restart(&format!("{node} --listen {address} --threads 2"));
    let (answered, done) = (&AtomicUsize::new(0), &AtomicBool::new(false));
    std::thread::scope(|scope| {
        let _visitors = [true, true, false, false]
            .map(|keeps_alive| scope.spawn(move || visit(address, keeps_alive, answered, done)));
        let restarts = scope.spawn(|| {
            for (io, threads) in [("auto", 2), ("epoll", 1), ("epoll", 3), ("auto", 1), ("auto", 3)]
            {
                supervisor
                    .restart(&format!("{node} --listen {address} --io {io} --threads {threads}"));
                let before = answered.load(Relaxed);
                eventually("visitors are answered", || answered.load(Relaxed) > before + 100);
            }
        });
        let outcome = restarts.join();
        done.store(true, Relaxed);
        outcome.unwrap();
    });
    assert_eq!(supervisor.held.len(), 3);

    let moved = free_address();
    supervisor.restart(&format!("{node} --listen {moved}"));
    assert!(TcpStream::connect(address).is_err());
    assert!(exchange(TcpStream::connect(moved).unwrap(), get("/n0")).contains(&target(0)));
}

#[test]
fn a_call_that_comes_while_its_control_plane_is_down_waits_and_is_answered() {
    let (address, mut supervisor) = (free_address(), Supervisor::new());
    let up = format!("up --listen {} --api-listen {address} --threads 1", free_address());
    supervisor.restart(&up);
    let mut crashed = supervisor.child.take().unwrap();
    crashed.kill().and_then(|()| crashed.wait()).unwrap();
    let mut waiting = TcpStream::connect(address).unwrap();
    waiting.write_all(get("/openapi.json").as_bytes()).unwrap();
    supervisor.restart(&up);
    assert!(exchange(waiting, "").starts_with("HTTP/1.1 200 "));
}
