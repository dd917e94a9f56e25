//! Every system call that mini64 has: its number, name and arguments, and the code that serves it.
//!
//! Old calls are written in terms of their successors, as `open` is `openat` from the current directory.

use super::argument::{Sort, types};
use super::attributes::Subject::{Named, Open};
use super::identity::{keep_ids, priorities};
use super::io::{Buffers, TypeAt};
use super::paths::{AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW};
use super::time::CLOCK_MONOTONIC;
use super::zero;
use crate::Errno;
use crate::file::flags::{O_CREAT, O_TRUNC, O_WRONLY};
use crate::kernel::Kernel;
use crate::process::{PARENT_PID, USER};
use crate::wait::{Outcome, Wait};

macro_rules! system_calls {
    ($kernel:ident; $($number:literal $name:ident($($argument:ident: $sort:ident),*) => $body:expr;)*) => {
        /// Tries a call. There is no outcome if mini64 does not have it.
        pub(super) fn dispatch($kernel: &mut Kernel, number: u64, arguments: [u64; 6]) -> Option<Outcome> {
            Some(match number {
                $($number => {
                    let [$($argument,)* ..] = arguments;
                    $(let $argument = $argument as types::$sort;)*
                    $body
                })*
                _ => return None,
            })
        }

        /// A call's name and the sorts of its arguments, if mini64 has it.
        pub(super) fn signature(number: u64) -> Option<(&'static str, &'static [Sort])> {
            match number {
                $($number => Some((stringify!($name), &[$(Sort::$sort),*])),)*
                _ => None,
            }
        }
    };
}

system_calls! { k;
    // Reading and writing: io.rs
    0 read(fd: Int, buffer: Filled, size: Size) => k.read(fd, Buffers::One(buffer, size), None);
    1 write(fd: Int, buffer: Given, size: Size) => k.write(fd, Buffers::One(buffer, size), None);
    17 pread64(fd: Int, buffer: Filled, size: Size, at: Long) => k.read(fd, Buffers::One(buffer, size), Some(at));
    18 pwrite64(fd: Int, buffer: Given, size: Size, at: Long) => k.write(fd, Buffers::One(buffer, size), Some(at));
    19 readv(fd: Int, list: Pointer, count: Size) => k.read(fd, Buffers::List(list, count), None);
    20 writev(fd: Int, list: Pointer, count: Size) => k.write(fd, Buffers::List(list, count), None);
    295 preadv(fd: Int, list: Pointer, count: Size, at: Long) => k.read(fd, Buffers::List(list, count), Some(at));
    296 pwritev(fd: Int, list: Pointer, count: Size, at: Long) => k.write(fd, Buffers::List(list, count), Some(at));
    327 preadv2(fd: Int, list: Pointer, count: Size, at: Long, _high: Long, flags: Flags) =>
        k.with_options(Kernel::read, fd, Buffers::List(list, count), at, flags);
    328 pwritev2(fd: Int, list: Pointer, count: Size, at: Long, _high: Long, flags: Flags) =>
        k.with_options(Kernel::write, fd, Buffers::List(list, count), at, flags);
    8 lseek(fd: Int, distance: Long, whence: Int) => k.seek(fd, distance, whence);
    40 sendfile(to: Int, from: Int, offset: Pointer, size: Size) => k.send_file(to, from, offset, size);
    326 copy_file_range(from: Int, from_at: Pointer, to: Int, to_at: Pointer, size: Size, flags: Flags) =>
        k.copy_file_range((from, from_at), (to, to_at), size, flags);
    78 getdents(fd: Int, buffer: Pointer, size: Size) => k.read_directory(fd, buffer, size, TypeAt::End);
    217 getdents64(fd: Int, buffer: Pointer, size: Size) => k.read_directory(fd, buffer, size, TypeAt::Start);
    162 sync() => zero(k.write_back_all());
    306 syncfs(fd: Int) => zero(k.file(fd).and_then(|_| k.write_back_all()));
    277 sync_file_range(fd: Int, _offset: Long, _length: Long, _flags: Flags) => k.sync_file(fd);
    187 readahead(fd: Int, _offset: Long, _length: Size) => k.advise_file(fd);
    74 fsync(fd: Int) => k.sync_file(fd);
    75 fdatasync(fd: Int) => k.sync_file(fd);
    76 truncate(path: Text, length: Long) => k.truncate_path(path, length);
    77 ftruncate(fd: Int, length: Long) => k.truncate(fd, length);
    285 fallocate(fd: Int, mode: Flags, offset: Long, length: Long) => k.allocate(fd, mode, offset, length);
    221 fadvise64(fd: Int, _offset: Long, _length: Long, _advice: Int) => k.advise_file(fd);

    // Descriptors and terminals: control.rs
    3 close(fd: Int) => zero(k.close_descriptor(fd));
    436 close_range(first: Flags, last: Flags, flags: Flags) => k.close_range(first, last, flags);
    32 dup(fd: Int) => k.duplicate(fd, 0, false);
    33 dup2(fd: Int, new: Int) => k.duplicate_to(fd, new, None);
    292 dup3(fd: Int, new: Int, flags: Flags) => k.duplicate_to(fd, new, Some(flags));
    22 pipe(fds: Pointer) => k.pipe(fds, 0);
    293 pipe2(fds: Pointer, flags: Flags) => k.pipe(fds, flags);
    72 fcntl(fd: Int, command: Int, argument: Pointer) => k.fcntl(fd, command, argument);
    73 flock(fd: Int, operation: Int) => k.flock(fd, operation);
    16 ioctl(fd: Int, request: Flags, argument: Pointer) => k.ioctl(fd, request, argument);

    // Names: paths.rs
    2 open(path: Text, flags: OpenFlags, mode: Mode) => k.open(AT_FDCWD, path, flags, mode);
    85 creat(path: Text, mode: Mode) => k.open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    257 openat(at: At, path: Text, flags: OpenFlags, mode: Mode) => k.open(at, path, flags, mode);
    83 mkdir(path: Text, mode: Mode) => k.make_directory(AT_FDCWD, path, mode);
    258 mkdirat(at: At, path: Text, mode: Mode) => k.make_directory(at, path, mode);
    84 rmdir(path: Text) => k.remove(AT_FDCWD, path, AT_REMOVEDIR);
    87 unlink(path: Text) => k.remove(AT_FDCWD, path, 0);
    263 unlinkat(at: At, path: Text, flags: Flags) => k.remove(at, path, flags);
    82 rename(from: Text, to: Text) => k.rename((AT_FDCWD, from), (AT_FDCWD, to), 0);
    264 renameat(at: At, from: Text, to_at: At, to: Text) => k.rename((at, from), (to_at, to), 0);
    316 renameat2(at: At, from: Text, to_at: At, to: Text, flags: Flags) => k.rename((at, from), (to_at, to), flags);
    86 link(from: Text, to: Text) => k.link((AT_FDCWD, from), (AT_FDCWD, to), 0);
    265 linkat(at: At, from: Text, to_at: At, to: Text, flags: Flags) => k.link((at, from), (to_at, to), flags);
    88 symlink(text: Text, path: Text) => k.make_symlink(text, AT_FDCWD, path);
    266 symlinkat(text: Text, at: At, path: Text) => k.make_symlink(text, at, path);
    89 readlink(path: Text, buffer: Filled, size: Int) => k.read_link(AT_FDCWD, path, buffer, size);
    267 readlinkat(at: At, path: Text, buffer: Filled, size: Int) => k.read_link(at, path, buffer, size);
    79 getcwd(buffer: Filled, size: Size) => k.current_directory(buffer, size);
    80 chdir(path: Text) => k.change_directory(Named(AT_FDCWD, path, 0));
    81 fchdir(fd: Int) => k.change_directory(Open(fd));
    95 umask(mask: Mode) => Ok(std::mem::replace(&mut k.process_mut().umask, mask & 0o777).into());
    // A mount holds no devices or named pipes of the guest's.
    133 mknod(_path: Text, _mode: Mode) => Err(Errno::EPERM.into());
    259 mknodat(_at: At, _path: Text, _mode: Mode) => Err(Errno::EPERM.into());

    // Attributes: attributes.rs
    4 stat(path: Text, out: Pointer) => k.stat(Named(AT_FDCWD, path, 0), out);
    5 fstat(fd: Int, out: Pointer) => k.stat(Open(fd), out);
    6 lstat(path: Text, out: Pointer) => k.stat(Named(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW), out);
    262 newfstatat(at: At, path: Text, out: Pointer, flags: Flags) => k.stat(Named(at, path, flags), out);
    332 statx(at: At, path: Text, flags: Flags, _mask: Flags, out: Pointer) => k.statx(Named(at, path, flags), out);
    137 statfs(path: Text, out: Pointer) => k.statfs(Named(AT_FDCWD, path, 0), out);
    138 fstatfs(fd: Int, out: Pointer) => k.statfs(Open(fd), out);
    21 access(path: Text, rights: Mode) => k.access(Named(AT_FDCWD, path, 0), rights);
    269 faccessat(at: At, path: Text, rights: Mode) => k.access(Named(at, path, 0), rights);
    439 faccessat2(at: At, path: Text, rights: Mode, flags: Flags) => k.access(Named(at, path, flags), rights);
    90 chmod(path: Text, mode: Mode) => k.chmod(Named(AT_FDCWD, path, 0), mode);
    91 fchmod(fd: Int, mode: Mode) => k.chmod(Open(fd), mode);
    268 fchmodat(at: At, path: Text, mode: Mode) => k.chmod(Named(at, path, 0), mode);
    452 fchmodat2(at: At, path: Text, mode: Mode, flags: Flags) => k.chmod(Named(at, path, flags), mode);
    92 chown(path: Text, user: Int, group: Int) => k.chown(Named(AT_FDCWD, path, 0), [user, group]);
    93 fchown(fd: Int, user: Int, group: Int) => k.chown(Open(fd), [user, group]);
    94 lchown(path: Text, user: Int, group: Int) => k.chown(Named(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW), [user, group]);
    260 fchownat(at: At, path: Text, user: Int, group: Int, flags: Flags) =>
        k.chown(Named(at, path, flags), [user, group]);
    132 utime(path: Text, times: Pointer) => k.utime(path, times);
    235 utimes(path: Text, times: Pointer) => k.utimes(AT_FDCWD, path, times);
    261 futimesat(at: At, path: Text, times: Pointer) => k.utimes(at, path, times);
    280 utimensat(at: At, path: Text, times: Pointer, flags: Flags) => k.utimensat(at, path, times, flags);
    // Files have no extended attributes.
    188 setxattr(_path: Text, _name: Text) => Err(Errno::EOPNOTSUPP.into());
    189 lsetxattr(_path: Text, _name: Text) => Err(Errno::EOPNOTSUPP.into());
    190 fsetxattr(_fd: Int, _name: Text) => Err(Errno::EOPNOTSUPP.into());
    191 getxattr(_path: Text, _name: Text) => Err(Errno::EOPNOTSUPP.into());
    192 lgetxattr(_path: Text, _name: Text) => Err(Errno::EOPNOTSUPP.into());
    193 fgetxattr(_fd: Int, _name: Text) => Err(Errno::EOPNOTSUPP.into());
    194 listxattr(_path: Text) => Ok(0);
    195 llistxattr(_path: Text) => Ok(0);
    196 flistxattr(_fd: Int) => Ok(0);
    197 removexattr(_path: Text, _name: Text) => Err(Errno::EOPNOTSUPP.into());
    198 lremovexattr(_path: Text, _name: Text) => Err(Errno::EOPNOTSUPP.into());
    199 fremovexattr(_fd: Int, _name: Text) => Err(Errno::EOPNOTSUPP.into());

    // Waiting for files: poll.rs
    7 poll(list: Pointer, count: Size, milliseconds: Int) => k.poll(list, count, milliseconds);
    271 ppoll(list: Pointer, count: Size, timeout: Pointer, mask: Pointer) => k.ppoll(list, count, timeout, mask);
    23 select(count: Int, read: Pointer, write: Pointer, except: Pointer, timeout: Pointer) =>
        k.select(count, [read, write, except], timeout);
    270 pselect6(count: Int, read: Pointer, write: Pointer, except: Pointer, timeout: Pointer, mask: Pointer) =>
        k.pselect(count, [read, write, except], timeout, mask);

    // Memory: memory.rs
    12 brk(end: Pointer) => Ok(k.brk(end));
    9 mmap(address: Pointer, size: Size, rights: Protection, flags: MapFlags, fd: Int, offset: Size) =>
        k.mmap(address, size, rights, flags, fd, offset);
    11 munmap(address: Pointer, size: Size) => k.munmap(address, size);
    10 mprotect(address: Pointer, size: Size, rights: Protection) => k.mprotect(address, size, rights);
    25 mremap(address: Pointer, size: Size, new_size: Size, flags: Flags, new_address: Pointer) =>
        k.mremap(address, size, new_size, flags, new_address);
    28 madvise(address: Pointer, size: Size, advice: Int) => k.madvise(address, size, advice);
    26 msync(address: Pointer, size: Size, flags: Flags) => k.msync(address, size, flags);
    27 mincore(address: Pointer, size: Size, out: Pointer) => k.mincore(address, size, out);
    // No guest can tell whether its pages are swapped out.
    149 mlock(_address: Pointer, _size: Size) => Ok(0);
    150 munlock(_address: Pointer, _size: Size) => Ok(0);
    151 mlockall(_flags: Flags) => Ok(0);
    152 munlockall() => Ok(0);

    // Time: time.rs
    201 time(out: Pointer) => k.time(out);
    96 gettimeofday(out: Pointer, zone: Pointer) => k.time_of_day(out, zone);
    228 clock_gettime(clock: Int, out: Pointer) => k.read_clock(clock, out);
    229 clock_getres(clock: Int, out: Pointer) => k.clock_resolution(clock, out);
    100 times(out: Pointer) => k.times(out);
    98 getrusage(who: Int, out: Pointer) => k.resource_usage(who, out);
    35 nanosleep(time: Pointer, left: Pointer) => k.sleep(CLOCK_MONOTONIC, 0, time, left);
    230 clock_nanosleep(clock: Int, flags: Flags, time: Pointer, left: Pointer) => k.sleep(clock, flags, time, left);
    37 alarm(seconds: Int) => Ok(k.alarm(seconds as u32));
    36 getitimer(which: Int, out: Pointer) => k.interval_timer(which, 0, out);
    38 setitimer(which: Int, new: Pointer, old: Pointer) => k.interval_timer(which, new, old);
    202 futex(word: Pointer, operation: Int, value: Int, timeout: Pointer) => k.futex(word, operation, value, timeout);
    24 sched_yield() => Ok(0);

    // Signals: signals.rs
    13 rt_sigaction(signal: Signal, new: Pointer, old: Pointer, size: Size) => k.sigaction(signal, new, old, size);
    14 rt_sigprocmask(how: Int, new: Pointer, old: Pointer, size: Size) => k.sigprocmask(how, new, old, size);
    15 rt_sigreturn() => Ok(k.return_from_handler());
    127 rt_sigpending(out: Pointer) => k.sigpending(out);
    128 rt_sigtimedwait(set: Pointer, info: Pointer, timeout: Pointer) => k.sigtimedwait(set, info, timeout);
    130 rt_sigsuspend(mask: Pointer) => k.sigsuspend(mask);
    131 sigaltstack(new: Pointer, old: Pointer) => k.sigaltstack(new, old);
    34 pause() => Err(k.block(Wait::FOR_SIGNAL));
    62 kill(pid: Int, signal: Signal) => k.kill(pid, signal, 0);
    129 rt_sigqueueinfo(pid: Int, signal: Signal, info: Pointer) => k.kill(pid, signal, info);
    200 tkill(tid: Int, signal: Signal) => k.kill_thread(k.process().pid, tid, signal);
    234 tgkill(pid: Int, tid: Int, signal: Signal) => k.kill_thread(pid, tid, signal);

    // The process and its computer: identity.rs
    60 exit(status: Int) => k.exit(status);
    231 exit_group(status: Int) => k.exit(status);
    61 wait4(_pid: Int, _status: Pointer, _options: Flags) => Err(Errno::ECHILD.into());
    247 waitid(_kind: Int, _id: Int, _info: Pointer) => Err(Errno::ECHILD.into());
    39 getpid() => Ok(k.process().pid as u64);
    186 gettid() => Ok(k.thread().tid as u64);
    110 getppid() => Ok(PARENT_PID as u64);
    // The process leads its own group and session.
    111 getpgrp() => k.own_pid(0);
    121 getpgid(pid: Int) => k.own_pid(pid);
    124 getsid(pid: Int) => k.own_pid(pid);
    109 setpgid(pid: Int, group: Int) => k.own_pid(pid).and(k.own_pid(group)).and(Ok(0));
    112 setsid() => Err(Errno::EPERM.into());
    102 getuid() => Ok(USER.into());
    104 getgid() => Ok(USER.into());
    107 geteuid() => Ok(USER.into());
    108 getegid() => Ok(USER.into());
    115 getgroups(_size: Int, _list: Pointer) => Ok(0);
    118 getresuid(real: Pointer, effective: Pointer, saved: Pointer) => k.get_ids([real, effective, saved]);
    120 getresgid(real: Pointer, effective: Pointer, saved: Pointer) => k.get_ids([real, effective, saved]);
    105 setuid(id: Int) => zero(keep_ids(&[id]));
    106 setgid(id: Int) => zero(keep_ids(&[id]));
    113 setreuid(real: Int, effective: Int) => zero(keep_ids(&[real, effective]));
    114 setregid(real: Int, effective: Int) => zero(keep_ids(&[real, effective]));
    117 setresuid(real: Int, effective: Int, saved: Int) => zero(keep_ids(&[real, effective, saved]));
    119 setresgid(real: Int, effective: Int, saved: Int) => zero(keep_ids(&[real, effective, saved]));
    116 setgroups(_size: Int, _list: Pointer) => Err(Errno::EPERM.into());
    63 uname(out: Pointer) => k.uname(out);
    99 sysinfo(out: Pointer) => k.sysinfo(out);
    97 getrlimit(resource: Int, out: Pointer) => k.resource_limit(0, resource, 0, out);
    160 setrlimit(resource: Int, new: Pointer) => k.resource_limit(0, resource, new, 0);
    302 prlimit64(pid: Int, resource: Int, new: Pointer, old: Pointer) => k.resource_limit(pid, resource, new, old);
    // A negative result would be an error, so the kernel counts niceness down from 20.
    140 getpriority(_which: Int, _who: Int) => Ok((20 - k.process().niceness) as u64);
    141 setpriority(_which: Int, _who: Int, niceness: Int) => k.set_niceness(niceness);
    143 sched_getparam(pid: Int, out: Pointer) => k.own_pid(pid).and_then(|_| zero(k.store_bytes(out, &[0; 4])));
    146 sched_get_priority_max(policy: Int) => priorities(policy).map(|range| *range.end());
    147 sched_get_priority_min(policy: Int) => priorities(policy).map(|range| *range.start());
    145 sched_getscheduler(pid: Int) => k.own_pid(pid).and(Ok(0));
    204 sched_getaffinity(pid: Int, size: Size, out: Pointer) => k.get_affinity(pid, size, out);
    203 sched_setaffinity(pid: Int, _size: Size, set: Pointer) => k.set_affinity(pid, set);
    309 getcpu(cpu: Pointer, node: Pointer) => k.get_cpu([cpu, node]);
    157 prctl(option: Int, argument: Pointer) => k.prctl(option, argument);
    158 arch_prctl(code: Flags, address: Pointer) => k.arch_prctl(code, address);
    318 getrandom(buffer: Filled, size: Size, flags: Flags) => k.get_random(buffer, size, flags);
    // These two tell the kernel whom to wake when a thread ends, and a lone thread leaves nobody.
    218 set_tid_address(_address: Pointer) => Ok(k.thread().tid as u64);
    273 set_robust_list(_head: Pointer, _size: Size) => Ok(0);
    // Libraries try this and do well without, so it would not explain a failure.
    334 rseq(_area: Pointer, _size: Size) => Err(Errno::ENOSYS.into());
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_call_has_the_number_that_linux_gives_its_name() {
        for (number, (name, _)) in (0..1000).filter_map(|number| Some((number, super::signature(number)?))) {
            assert_eq!(name, crate::syscall::names::name(number));
        }
    }
}
