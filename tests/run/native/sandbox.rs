//! What a guest can reach, and what it is told it cannot.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use tempfile::TempDir;

use super::BUSYBOX;
use crate::support::{Outcome, finish, mini64, run};

/// `project/`, where the guest starts, beside `outside/note`.
struct Folders(TempDir);

impl Folders {
    fn new() -> Folders {
        let folders = Folders(TempDir::new().unwrap());
        ["project", "outside"].iter().for_each(|name| fs::create_dir(folders.path(name)).unwrap());
        fs::write(folders.path("outside/note"), "private\n").unwrap();
        symlink("../outside", folders.path("project/relative")).unwrap();
        symlink(folders.path("outside"), folders.path("project/absolute")).unwrap();
        folders
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// Paths inside a shell's script are not arguments, so they are not exposed.
    fn shell(&self, options: &[&str], script: &str) -> Outcome {
        run(self.path("project"), &[options, &[BUSYBOX, "sh", "-c", script]].concat())
    }

    fn note(&self) -> String {
        fs::read_to_string(self.path("outside/note")).unwrap()
    }
}

fn suggested_mount(outcome: &Outcome) -> &str {
    assert!(outcome.status != 0 && outcome.stdout.is_empty(), "{outcome:#?}");
    outcome.stderr.rsplit_once("add --mount ").unwrap_or_else(|| panic!("{outcome:#?}")).1.trim_end()
}

#[test]
fn no_path_leads_outside_until_the_suggested_mount_is_added() {
    let folders = Folders::new();
    for folder in ["../outside", "relative", "absolute", folders.path("outside").to_str().unwrap()] {
        let reading = format!("read line < {folder}/note && echo $line");
        let refused = folders.shell(&[], &reading);
        assert_eq!(folders.shell(&["--mount", suggested_mount(&refused)], &reading).succeeded(), "private\n");

        let writing = format!("echo new > {folder}/made");
        let refused = folders.shell(&[], &writing);
        assert!(!folders.path("outside/made").exists());
        folders.shell(&["--mount", suggested_mount(&refused)], &writing).succeeded();
        fs::remove_file(folders.path("outside/made")).unwrap();
    }
}

#[test]
fn a_file_named_as_an_argument_is_readable_and_no_more() {
    let folders = Folders::new();
    let busybox = |words: &[&str]| run(folders.path("project"), &[&[BUSYBOX], words].concat());
    for name in ["../outside/note", "absolute/note", folders.path("project/../outside/note").to_str().unwrap()] {
        assert_eq!(busybox(&["cat", name]).succeeded(), "private\n");
        busybox(&["truncate", "-s0", name]).failed(1, "may not write to");
        busybox(&["ln", name, "alias"]).failed(1, "cross-device");
    }
    assert_eq!(folders.note(), "private\n");
}

#[test]
fn a_read_only_mount_refuses_every_change() {
    let folders = Folders::new();
    for change in
        ["rm -f note", "mv note other", "chmod 0 note", "touch note", "mkdir new", "ln -s a b", "echo >> note"]
    {
        folders.shell(&["--mount", "../outside:/data:ro"], &format!("cd /data; {change}")).failed(1, "Read-only");
    }
    assert_eq!((folders.note(), fs::read_dir(folders.path("outside")).unwrap().count()), ("private\n".into(), 1));
}

#[test]
fn the_temporary_folder_is_kept_only_if_files_are_left() {
    let folders = Folders::new();
    let busybox = |words: &[&str]| {
        finish(mini64(folders.path("project"), &[BUSYBOX]).args(words).env("TMPDIR", folders.path("outside")), &[])
    };
    busybox(&["mkdir", "/tmp/a", "/tmp/a/b"]).failed(0, "left in /tmp are in");
    busybox(&["sh", "-c", "echo > /tmp/a; exec 3< /tmp/a; read line <&3"]).failed(0, "left in /tmp are in");
    assert_eq!(busybox(&["ls", "-A", "/tmp"]), Outcome { status: 0, stdout: "".into(), stderr: "".into() });
    assert_eq!(busybox(&["sh", "-c", "echo > /tmp/a; exec rm /tmp/a"]).stderr, "");
    assert_eq!(fs::read_dir(folders.path("outside")).unwrap().count(), 3);
}

#[test]
fn other_processes_and_the_links_in_proc_lead_nowhere_else() {
    let folders = Folders::new();
    let outside = folders.path("outside").display().to_string();
    for start in ["/proc/self/root", "/proc/self/cwd/..", "/proc/1/root", "/dev/fd/3/..", "$(ln -s / up; echo up)"] {
        for path in [format!("{start}/{outside}"), format!("{start}/outside")] {
            let script = format!("exec 3<.; /bin/cat {path}/note || /bin/touch {path}/made || /bin/mkfifo {path}/made");
            let outcome = folders.shell(&[], &script);
            assert!(outcome.status == 1 && outcome.stdout.is_empty(), "{outcome:#?}");
        }
    }
    let _listener = UnixListener::bind(folders.path("project/socket")).unwrap();
    let connect = "use Socket; socket S, AF_UNIX, SOCK_STREAM, 0; connect S, pack_sockaddr_un 'socket' or die $!";
    run(folders.path("project"), &["perl", "-e", connect]).failed(111, "Connection refused");
    assert_eq!(fs::read_dir(outside).unwrap().count(), 1);
}
