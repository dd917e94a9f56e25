//! Every system call that mini64 has: its number, name and arguments, and the code that serves it.
//!
//! Old calls are written in terms of their successors, as `open` is `openat` from the current directory.

use super::argument::{Sort, types};
use super::attributes::Subject::{Named, Open};
use super::identity::priorities;
use super::io::{Buffers, TypeAt};
use super::paths::{AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW};
use super::time::CLOCK_MONOTONIC;
use super::{done, require, zero};
use crate::file::flags::{O_CREAT, O_TRUNC, O_WRONLY};
use crate::host::Request;
use crate::kernel::Kernel;
use crate::process::clone_flags;
use crate::schedule::TURN;
use crate::wait::{Outcome, Wait};
use crate::{Ending, Errno};

/// The numbers of `execve` and `execveat`.
pub(super) const EXECUTING: [u64; 2] = [59, 322];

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
    // Reading and writing: io.rs, copying.rs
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
    275 splice(from: Int, from_at: Pointer, to: Int, to_at: Pointer, size: Size, flags: Flags) =>
        k.splice((from, from_at), (to, to_at), size, flags);
    78 getdents(fd: Int, buffer: Pointer, size: Size) => k.read_directory(fd, buffer, size, TypeAt::End);
    217 getdents64(fd: Int, buffer: Pointer, size: Size) => k.read_directory(fd, buffer, size, TypeAt::Start);
    162 sync() => zero(k.host.perform(Request::SyncFileSystem(None)));
    306 syncfs(fd: Int) => k.sync_file_system(fd);
    277 sync_file_range(fd: Int, _offset: Long, _length: Long, _flags: Flags) => k.sync_file(fd);
    187 readahead(fd: Int, _offset: Long, _length: Size) => k.advise_file(fd);
    74 fsync(fd: Int) => k.sync_file(fd);
    75 fdatasync(fd: Int) => k.sync_file(fd);
    76 truncate(path: Text, length: Long) => k.truncate_path(path, length);
    77 ftruncate(fd: Int, length: Long) => k.truncate(fd, length);
    285 fallocate(fd: Int, mode: Flags, offset: Long, length: Long) => k.fallocate(fd, mode, offset, length);
    221 fadvise64(fd: Int, _offset: Long, _length: Long, _advice: Int) => k.advise_file(fd);

    // Descriptors, locks and terminals: control.rs, locks.rs, terminals.rs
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
    133 mknod(path: Text, mode: Mode) => k.make_node(AT_FDCWD, path, mode);
    259 mknodat(at: At, path: Text, mode: Mode) => k.make_node(at, path, mode);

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
    188 setxattr(path: Text, _name: Text) => k.use_attribute(Named(AT_FDCWD, path, 0));
    189 lsetxattr(path: Text, _name: Text) => k.use_attribute(Named(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW));
    190 fsetxattr(fd: Int, _name: Text) => k.use_attribute(Open(fd));
    191 getxattr(path: Text, _name: Text) => k.use_attribute(Named(AT_FDCWD, path, 0));
    192 lgetxattr(path: Text, _name: Text) => k.use_attribute(Named(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW));
    193 fgetxattr(fd: Int, _name: Text) => k.use_attribute(Open(fd));
    194 listxattr(path: Text) => k.list_attributes(Named(AT_FDCWD, path, 0));
    195 llistxattr(path: Text) => k.list_attributes(Named(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW));
    196 flistxattr(fd: Int) => k.list_attributes(Open(fd));
    197 removexattr(path: Text, _name: Text) => k.use_attribute(Named(AT_FDCWD, path, 0));
    198 lremovexattr(path: Text, _name: Text) => k.use_attribute(Named(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW));
    199 fremovexattr(fd: Int, _name: Text) => k.use_attribute(Open(fd));

    // Waiting for files: poll.rs, epoll.rs
    7 poll(list: Pointer, count: Size, milliseconds: Int) => k.poll(list, count, milliseconds);
    271 ppoll(list: Pointer, count: Size, timeout: Pointer, mask: Pointer) => k.ppoll(list, count, timeout, mask);
    23 select(count: Int, read: Pointer, write: Pointer, except: Pointer, timeout: Pointer) =>
        k.select(count, [read, write, except], timeout);
    270 pselect6(count: Int, read: Pointer, write: Pointer, except: Pointer, timeout: Pointer, mask: Pointer) =>
        k.pselect(count, [read, write, except], timeout, mask);
    213 epoll_create(size: Int) => if size > 0 { k.epoll_create(0) } else { Err(Errno::EINVAL.into()) };
    291 epoll_create1(flags: Flags) => k.epoll_create(flags);
    233 epoll_ctl(epoll: Int, operation: Int, fd: Int, event: Pointer) => k.epoll_control(epoll, operation, fd, event);
    232 epoll_wait(fd: Int, out: Pointer, most: Int, timeout: Int) => k.epoll_wait(fd, (out, most), timeout, 0);
    281 epoll_pwait(fd: Int, out: Pointer, most: Int, timeout: Int, mask: Pointer) =>
        k.epoll_wait(fd, (out, most), timeout, mask);
    441 epoll_pwait2(fd: Int, out: Pointer, most: Int, timeout: Pointer, mask: Pointer) =>
        k.epoll_wait_exactly(fd, (out, most), timeout, mask);

    // Descriptors for events: events.rs
    284 eventfd(count: Flags) => k.eventfd(count, 0);
    290 eventfd2(count: Flags, flags: Flags) => k.eventfd(count, flags);
    283 timerfd_create(clock: Int, flags: Flags) => k.timerfd(clock, flags);
    286 timerfd_settime(fd: Int, flags: Flags, new: Pointer, old: Pointer) => k.set_timerfd(fd, flags, new, old);
    287 timerfd_gettime(fd: Int, out: Pointer) => k.get_timerfd(fd, out);
    282 signalfd(fd: Int, mask: Pointer, size: Size) => k.signalfd(fd, mask, size, 0);
    289 signalfd4(fd: Int, mask: Pointer, size: Size, flags: Flags) => k.signalfd(fd, mask, size, flags);
    434 pidfd_open(pid: Int, flags: Flags) => k.open_process(pid, flags).map_err(Into::into);
    319 memfd_create(name: Text, flags: Flags) => k.memfd(name, flags);

    // Sockets: sockets.rs, messages.rs
    41 socket(family: Int, style: Flags, protocol: Int) => k.socket(family, style, protocol);
    53 socketpair(family: Int, style: Flags, protocol: Int, fds: Pointer) =>
        k.socket_pair(family, style, protocol, fds);
    49 bind(fd: Int, address: Given, size: Length) => k.bind_socket(fd, address, size);
    50 listen(fd: Int, backlog: Int) => k.listen_on(fd, backlog);
    42 connect(fd: Int, address: Given, size: Length) => k.connect_socket(fd, address, size);
    43 accept(fd: Int, address: Pointer, size: Pointer) => k.accept_on(fd, address, size, 0);
    288 accept4(fd: Int, address: Pointer, size: Pointer, flags: Flags) => k.accept_on(fd, address, size, flags);
    51 getsockname(fd: Int, out: Pointer, size: Pointer) => k.socket_name(fd, false, out, size);
    52 getpeername(fd: Int, out: Pointer, size: Pointer) => k.socket_name(fd, true, out, size);
    48 shutdown(fd: Int, how: Int) => k.shutdown(fd, how);
    54 setsockopt(fd: Int, level: Int, name: Int, value: Given, size: Length) =>
        k.set_option(fd, (level, name), value, size);
    55 getsockopt(fd: Int, level: Int, name: Int, out: Pointer, size: Pointer) =>
        k.get_option(fd, (level, name), out, size);
    44 sendto(fd: Int, buffer: Given, size: Size, flags: Flags, to: Pointer, to_size: Length) =>
        k.send_to(fd, Buffers::One(buffer, size), flags, (to, to_size), &[]);
    45 recvfrom(fd: Int, buffer: Filled, size: Size, flags: Flags, from: Pointer, from_size: Pointer) =>
        k.receive_from(fd, Buffers::One(buffer, size), flags, (from, from_size));
    46 sendmsg(fd: Int, header: Pointer, flags: Flags) => k.send_with_header(fd, header, flags);
    47 recvmsg(fd: Int, header: Pointer, flags: Flags) => k.receive_with_header(fd, header, flags);
    307 sendmmsg(fd: Int, list: Pointer, count: Length, flags: Flags) =>
        k.batch(Kernel::send_with_header, fd, (list, count), flags);
    299 recvmmsg(fd: Int, list: Pointer, count: Length, flags: Flags, _timeout: Pointer) =>
        k.batch(Kernel::receive_with_header, fd, (list, count), flags);

    // Memory: memory.rs, remap.rs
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
    149 mlock(address: Pointer, size: Size) => k.lock_memory(address, size);
    150 munlock(address: Pointer, size: Size) => k.lock_memory(address, size);
    151 mlockall(flags: Flags) => zero(require(matches!(flags, 1..=3 | 5..=7), Errno::EINVAL));
    152 munlockall() => Ok(0);

    // Time: time.rs, timers.rs
    201 time(out: Pointer) => k.time(out);
    96 gettimeofday(out: Pointer, zone: Pointer) => k.time_of_day(out, zone);
    228 clock_gettime(clock: Int, out: Pointer) => k.read_clock(clock, out);
    229 clock_getres(clock: Int, out: Pointer) => k.clock_resolution(clock, out);
    100 times(out: Pointer) => k.times(out);
    98 getrusage(who: Int, out: Pointer) => k.resource_usage(who, out);
    35 nanosleep(time: Pointer, left: Pointer) => k.sleep(CLOCK_MONOTONIC, 0, time, left);
    230 clock_nanosleep(clock: Int, flags: Flags, time: Pointer, left: Pointer) => k.sleep(clock, flags, time, left);
    37 alarm(seconds: Int) => k.alarm(seconds as u32);
    36 getitimer(which: Int, out: Pointer) => k.interval_timer(which, 0, out);
    38 setitimer(which: Int, new: Pointer, old: Pointer) => k.interval_timer(which, new, old);
    222 timer_create(clock: Int, event: Pointer, out: Pointer) => k.create_timer(clock, event, out);
    223 timer_settime(id: Int, flags: Flags, new: Pointer, old: Pointer) => k.set_timer(id, flags, new, old);
    224 timer_gettime(id: Int, out: Pointer) => k.get_timer(id, out);
    225 timer_getoverrun(id: Int) => k.timer(id).map(|timer| timer.overruns.into()).map_err(Into::into);
    226 timer_delete(id: Int) => k.delete_timer(id);

    // Signals: signals.rs
    13 rt_sigaction(signal: Signal, new: Pointer, old: Pointer, size: Size) => k.sigaction(signal, new, old, size);
    14 rt_sigprocmask(how: Int, new: Pointer, old: Pointer, size: Size) => k.sigprocmask(how, new, old, size);
    15 rt_sigreturn() => Ok(k.return_from_handler());
    127 rt_sigpending(out: Pointer) => k.sigpending(out);
    128 rt_sigtimedwait(set: Pointer, info: Pointer, timeout: Pointer) => k.sigtimedwait(set, info, timeout);
    130 rt_sigsuspend(mask: Pointer) => k.sigsuspend(mask);
    131 sigaltstack(new: Pointer, old: Pointer) => k.sigaltstack(new, old);
    34 pause() => Err(k.block(Wait::FOR_SIGNAL));
    62 kill(pid: Int, signal: Signal) => k.kill(pid, signal);
    129 rt_sigqueueinfo(pid: Int, signal: Signal, info: Pointer) => k.queue_signal(pid, signal, info);
    424 pidfd_send_signal(fd: Int, signal: Signal, info: Pointer) =>
        k.process_behind(fd).map_err(Into::into).and_then(|pid| k.queue_signal(pid, signal, info));
    200 tkill(tid: Int, signal: Signal) => k.kill_thread(None, tid, signal, 0);
    234 tgkill(pid: Int, tid: Int, signal: Signal) => k.kill_thread(Some(pid), tid, signal, 0);
    297 rt_tgsigqueueinfo(pid: Int, tid: Int, signal: Signal, info: Pointer) =>
        k.kill_thread(Some(pid), tid, signal, info);

    // Threads and processes: processes.rs
    57 fork() => k.fork(0);
    58 vfork() => k.fork(clone_flags::VM | clone_flags::VFORK);
    56 clone(flags: Flags, stack: Pointer, parent_id: Pointer, child_id: Pointer, thread_pointer: Pointer) =>
        k.clone_with(flags, stack, [parent_id, child_id, thread_pointer]);
    435 clone3(arguments: Pointer, size: Size) => k.clone3(arguments, size);
    59 execve(path: Text, arguments: Texts, environment: Pointer) =>
        k.execve((AT_FDCWD, path), arguments, environment, 0);
    322 execveat(at: At, path: Text, arguments: Texts, environment: Pointer, flags: Flags) =>
        k.execve((at, path), arguments, environment, flags);
    60 exit(status: Int) => done(|| k.exit_thread(status as u8));
    231 exit_group(status: Int) => done(|| k.exit_process(Ending::Exited(status as u8)));
    61 wait4(pid: Int, status: Pointer, options: Flags, usage: Pointer) => k.wait4(pid, status, options, usage);
    247 waitid(kind: Int, id: Int, info: Pointer, options: Flags, usage: Pointer) =>
        k.waitid(kind, id, info, options, usage);
    202 futex(word: Pointer, operation: Int, value: Length, timeout: Pointer, other: Pointer, extra: Flags) =>
        k.futex(word, operation, value, timeout, other, extra);
    218 set_tid_address(address: Pointer) =>
        done(|| k.thread_mut().id_to_clear = address).and(Ok(k.thread().tid as u64));
    273 set_robust_list(head: Pointer, size: Size) => k.set_robust_list(head, size);
    274 get_robust_list(tid: Int, head: Pointer, size: Pointer) => k.get_robust_list(tid, head, size);
    24 sched_yield() => done(|| k.scheduler.give_way());
    // One thread runs at a time, so every kind of barrier is already in place. Command 0 asks which there are.
    324 membarrier(command: Int, _flags: Flags) => Ok(if command == 0 { 0x7f } else { 0 });
    39 getpid() => Ok(k.process().pid as u64);
    186 gettid() => Ok(k.thread().tid as u64);
    110 getppid() => Ok(k.process().parent as u64);
    111 getpgrp() => Ok(k.process().group as u64);
    121 getpgid(pid: Int) => k.describe_process(pid, |process| process.group);
    124 getsid(pid: Int) => k.describe_process(pid, |process| process.session);
    109 setpgid(pid: Int, group: Int) => zero(k.set_group(pid, group));
    112 setsid() => k.start_session().map(|session| session as u64).map_err(Into::into);

    // The user and the computer: identity.rs
    125 capget(header: Pointer, out: Pointer) => k.get_capabilities(header, out);
    122 setfsuid(_id: Int) => Ok(k.user.into());
    123 setfsgid(_id: Int) => Ok(k.user.into());
    135 personality(persona: Flags) => k.set_personality(persona);
    102 getuid() => Ok(k.user.into());
    104 getgid() => Ok(k.user.into());
    107 geteuid() => Ok(k.user.into());
    108 getegid() => Ok(k.user.into());
    115 getgroups(_size: Int, _list: Pointer) => Ok(0);
    118 getresuid(real: Pointer, effective: Pointer, saved: Pointer) => k.get_ids([real, effective, saved]);
    120 getresgid(real: Pointer, effective: Pointer, saved: Pointer) => k.get_ids([real, effective, saved]);
    105 setuid(id: Int) => zero(k.keep_ids(&[id]));
    106 setgid(id: Int) => zero(k.keep_ids(&[id]));
    113 setreuid(real: Int, effective: Int) => zero(k.keep_ids(&[real, effective]));
    114 setregid(real: Int, effective: Int) => zero(k.keep_ids(&[real, effective]));
    117 setresuid(real: Int, effective: Int, saved: Int) => zero(k.keep_ids(&[real, effective, saved]));
    119 setresgid(real: Int, effective: Int, saved: Int) => zero(k.keep_ids(&[real, effective, saved]));
    116 setgroups(_size: Int, _list: Pointer) => Err(Errno::EPERM.into());
    63 uname(out: Pointer) => k.uname(out);
    99 sysinfo(out: Pointer) => k.sysinfo(out);
    97 getrlimit(resource: Int, out: Pointer) => k.resource_limit(0, resource, 0, out);
    160 setrlimit(resource: Int, new: Pointer) => k.resource_limit(0, resource, new, 0);
    302 prlimit64(pid: Int, resource: Int, new: Pointer, old: Pointer) => k.resource_limit(pid, resource, new, old);
    140 getpriority(which: Int, who: Int) => k.get_priority(which, who);
    141 setpriority(which: Int, who: Int, niceness: Int) => k.set_niceness(which, who, niceness);
    143 sched_getparam(pid: Int, out: Pointer) => zero(k.process_or_own(pid).and_then(|_| k.store_bytes(out, &[0; 4])));
    148 sched_rr_get_interval(pid: Int, out: Pointer) =>
        zero(k.process_or_own(pid).and_then(|_| k.store_words(out, &[0, TURN])));
    146 sched_get_priority_max(policy: Int) => priorities(policy).map(|range| *range.end());
    147 sched_get_priority_min(policy: Int) => priorities(policy).map(|range| *range.start());
    145 sched_getscheduler(pid: Int) => k.describe_process(pid, |process| process.settings.policy);
    142 sched_setparam(pid: Int, parameters: Pointer) => k.set_policy(pid, None, parameters);
    144 sched_setscheduler(pid: Int, policy: Int, parameters: Pointer) => k.set_policy(pid, Some(policy), parameters);
    204 sched_getaffinity(pid: Int, size: Size, out: Pointer) => k.get_affinity(pid, size, out);
    203 sched_setaffinity(pid: Int, _size: Size, set: Pointer) => k.set_affinity(pid, set);
    309 getcpu(cpu: Pointer, node: Pointer) => k.get_cpu([cpu, node]);
    157 prctl(option: Int, argument: Pointer) => k.prctl(option, argument);
    158 arch_prctl(code: Flags, address: Pointer) => k.arch_prctl(code, address);
    318 getrandom(buffer: Filled, size: Size, flags: Flags) => k.get_random(buffer, size, flags);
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
