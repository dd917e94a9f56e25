//! What reaches the host, seen through hosts that wrap the real one.

use std::cell::RefCell;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::rc::Rc;

use mini64::kernel::host::{Host, NativeHost, Reply, Request, Target};
use mini64::kernel::{Errno, Path};
use mini64::{Builder, Ending, Mount, Stop};
use tempfile::TempDir;

use super::{BUSYBOX, shell};
use crate::support::run;

struct Wrapper<F>(NativeHost, F);

impl<F: FnMut(&mut NativeHost, Request) -> Result<Reply, Errno>> Host for Wrapper<F> {
    fn call(&mut self, request: Request) -> Result<Reply, Errno> {
        (self.1)(&mut self.0, request)
    }
}

fn shell_in(folder: &TempDir, script: &str) -> Builder {
    let mut builder = Builder::new(BUSYBOX).argument("sh").argument("-c").argument(script);
    builder.config.project = Some(Path::new(folder.path().canonicalize().unwrap().as_os_str().as_bytes()));
    builder
}

fn ending(builder: &Builder, host: impl FnMut(&mut NativeHost, Request) -> Result<Reply, Errno> + 'static) -> Stop {
    builder.start_on(Box::new(Wrapper(NativeHost::default(), host))).unwrap().run(u64::MAX, None)
}

#[test]
fn each_kind_of_sync_reaches_the_host() {
    let folder = TempDir::new().unwrap();
    let seen = Rc::new(RefCell::new(Vec::new()));
    let log = seen.clone();
    let builder = shell_in(&folder, "set -e; /bin/sync .; /bin/sync -f .; /bin/sync");
    let stop = ending(&builder, move |host, request| {
        let kind = match request {
            Request::Sync(_) => "file",
            Request::SyncFileSystem(Some(_)) => "file system",
            Request::SyncFileSystem(None) => "all",
            _ => return host.call(request),
        };
        log.borrow_mut().push(kind);
        // Flushing every disk of a busy computer can take minutes.
        if kind == "file" { host.call(request) } else { Ok(Reply::Done) }
    });
    assert_eq!(stop, Stop::Ended(Ending::Exited(0)));
    assert_eq!(*seen.borrow(), ["file", "file system", "all"]);
}

#[test]
fn reserved_room_and_a_folder_s_mode_and_lock_are_the_host_s() {
    let folder = TempDir::new().unwrap();
    let script = "fallocate -l 1M reserved; mkdir group; chmod 3775 group; touch program; chmod 6755 program";
    run(&folder, &["sh", "-ec", script]).succeeded();
    let metadata = |name| fs::metadata(folder.path().join(name)).unwrap();
    assert!(metadata("reserved").blocks() * 512 >= 1 << 20);
    assert_eq!(metadata("group").permissions().mode() & 0o7777, 0o3775);
    assert_eq!(metadata("program").permissions().mode() & 0o7777, 0o755);
    assert_eq!(run(&folder, &["stat", "-c", "%a", "group"]).succeeded(), "3775\n");
    assert_eq!(shell(&folder, "flock group $mini64 run flock -n -E 9 group true").status, 9);
}

#[test]
fn another_spelling_does_not_get_round_a_mount() {
    let folder = TempDir::new().unwrap();
    fs::create_dir_all(folder.path().join("data/inner")).unwrap();
    fs::write(folder.path().join("data/inner/x"), "kept").unwrap();
    let succeeds = |script: &str| {
        let mut builder = shell_in(&folder, &format!("exec 2>/dev/null; {script}"));
        let project = builder.config.project.clone().unwrap();
        let (host, guest) = (project.join("data/inner"), Path::new("/project/data/inner"));
        builder.config.mounts.push(Mount { host, guest, writable: false });
        // This host ignores letter case inside the project, as macOS does.
        let fold = move |path: &Path| {
            path.within(&project).map_or(path.clone(), |rest| project.join(rest.to_ascii_lowercase()))
        };
        let stop = ending(&builder, move |host, request| match request {
            Request::Metadata(Target::Path(path)) => host.call(Request::Metadata(Target::Path(&fold(path)))),
            Request::Open { path, read, write, create } => {
                host.call(Request::Open { path: &fold(path), read, write, create })
            }
            Request::Remove { path, directory } => host.call(Request::Remove { path: &fold(path), directory }),
            Request::Rename { from, to } => host.call(Request::Rename { from: &fold(from), to: &fold(to) }),
            _ => host.call(request),
        });
        stop == Stop::Ended(Ending::Exited(0))
    };
    assert!(succeeds("grep -q kept DATA/INNER/X && echo >DATA/beside"));
    for attempt in ["echo >DATA/inner/x", "echo >data/Inner/new", "rm DATA/INNER/X", "mv DATA moved"] {
        assert!(!succeeds(attempt), "{attempt}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("data/inner/x")).unwrap(), "kept");
}

#[test]
fn the_library_is_hermetic_only_when_asked() {
    let folder = TempDir::new().unwrap();
    let builder = shell_in(&folder, "date +%Y >year; grep -q 2037 year");
    let finish = |builder: Builder| builder.start().unwrap().run(u64::MAX, None);
    assert_eq!(finish(builder.clone().hermetic()), Stop::Ended(Ending::Exited(0)));
    assert!(!folder.path().join("year").exists());
    assert_eq!(finish(builder), Stop::Ended(Ending::Exited(1)));
    assert!(folder.path().join("year").exists());
}
