//! The system calls that rustix has no safe form of. All of trialrun's `unsafe` is here.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::io;
use std::mem::{size_of, zeroed};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

fn owned(result: impl Into<i64>) -> io::Result<OwnedFd> {
    // SAFETY: callers pass what a call that makes a descriptor has just returned.
    checked(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// Runs `child` in a copy of this process, made with these `clone` flags, and exits with its result.
pub fn fork(flags: i32, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: the processes of this module have one thread, so the copy holds no lock and may go
    // on as usual. With no stack given and no memory shared, `clone` acts as `fork`.
    let pid =
        checked(unsafe { libc::syscall(libc::SYS_clone, flags as libc::c_ulong, 0, 0, 0, 0) })?;
    Pid::from_raw(pid as i32).map(Ok).unwrap_or_else(|| {
        // Unwinding would run the parent's destructors a second time.
        let code = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(101);
        // SAFETY: it takes no pointer and does not return.
        unsafe { libc::_exit(code) }
    })
}

pub fn unshare(flags: UnshareFlags) -> io::Result<()> {
    assert!(!flags.contains(UnshareFlags::FILES));
    // SAFETY: only unsharing the descriptor table could strand another thread's descriptors.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

/// Closes all but the standard streams and `keep`. Only for a child of [`fork`], which exits
/// without dropping the values that it inherited.
pub fn close_all_but(keep: BorrowedFd) {
    let keep = keep.as_raw_fd() as u32;
    for (first, last) in [(3, keep.saturating_sub(1)), (keep + 1, u32::MAX)] {
        // SAFETY: the owners of these descriptors are never used or dropped again.
        unsafe { libc::syscall(libc::SYS_close_range, first.max(3), last, 0) };
    }
}

/// Whether ended children vanish by themselves.
pub fn ignore_children(ignore: bool) {
    // SAFETY: neither disposition runs any code.
    unsafe { libc::signal(libc::SIGCHLD, if ignore { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// A descriptor that is readable once a child has ended.
pub fn child_signals() -> io::Result<OwnedFd> {
    ignore_children(false);
    // SAFETY: a zeroed set is an empty one, and it outlives the calls that read it.
    unsafe {
        let mut set = zeroed();
        libc::sigaddset(&mut set, libc::SIGCHLD);
        libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
        owned(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))
    }
}

/// Undoes what this process or its ancestors blocked or ignored, which `exec` would pass on.
pub fn reset_signals() {
    // SAFETY: a zeroed set is an empty one, and the default disposition runs no code.
    unsafe {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGPIPE, libc::SIGXFSZ] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &zeroed(), std::ptr::null_mut());
    }
}

/// Signals every other process in the pid namespace at once. False if there is none.
pub fn signal_all(signal: i32) -> bool {
    assert_eq!(std::process::id(), 1, "only for the first process of a sandbox");
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(-1, signal) == 0 }
}

/// The processor seconds of all children that were waited for, and the most bytes that one held.
pub fn use_by_ended_children() -> (f64, u64) {
    // SAFETY: all zeroes is a valid report, and the call writes exactly one.
    let report = unsafe {
        let mut report: libc::rusage = zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut report);
        report
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    (seconds(report.ru_utime) + seconds(report.ru_stime), report.ru_maxrss as u64 * 1024)
}

/// Whether two processes have one address space.
pub fn share_memory(one: i32, other: i32) -> bool {
    const KCMP_VM: i32 = 1;
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_kcmp, one, other, KCMP_VM, 0, 0) == 0 }
}

pub fn execute(program: &CString, argv: &[CString], env: &[CString]) -> io::Error {
    let pointers = |strings: &[CString]| -> Vec<_> {
        strings.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]).collect()
    };
    // SAFETY: both lists end in a null pointer and point to strings that outlive the call.
    unsafe { libc::execve(program.as_ptr(), pointers(argv).as_ptr(), pointers(env).as_ptr()) };
    io::Error::last_os_error()
}

/// Makes the mount at `path`, and those under it, read-only.
pub fn make_read_only(path: impl AsRef<Path>) -> io::Result<()> {
    let path = CString::new(path.as_ref().as_os_str().as_bytes())?;
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    // SAFETY: both pointers outlive the call, and the size is that of the structure.
    checked(unsafe {
        let (call, size) = (libc::SYS_mount_setattr, size_of::<libc::mount_attr>());
        libc::syscall(call, libc::AT_FDCWD, path.as_ptr(), libc::AT_RECURSIVE, &attributes, size)
    })
    .map(drop)
}

pub fn bring_up_loopback(socket: BorrowedFd) -> io::Result<()> {
    // SAFETY: all zeroes is a valid request, and this ioctl reads exactly one.
    checked(unsafe {
        let mut request: libc::ifreq = zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    })
    .map(drop)
}

fn install(program: &[libc::sock_filter], flags: libc::c_ulong) -> i64 {
    let program =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // Without this flag older kernels slow the process down with speculation barriers.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads the program, which outlives the call.
    unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) }
}

pub fn install_filter(program: &[libc::sock_filter]) -> io::Result<()> {
    checked(install(program, 0)).map(drop)
}

/// Installs a filter, and gives the descriptor on which its notices arrive.
pub fn install_listener(program: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // The second flag, which spares callers most interruptions, came with Linux 5.19.
    let listener = owned(install(program, listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV))
        .or_else(|_| owned(install(program, listen)))?;
    // SAFETY: this ioctl takes its flags by value. It only asks for faster wake-ups.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, 1u64) };
    Ok(listener)
}

pub fn receive_notice(listener: BorrowedFd) -> io::Result<libc::seccomp_notif> {
    // SAFETY: all zeroes is a valid notice, and this ioctl writes exactly one.
    unsafe {
        let mut notice = zeroed();
        checked(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice))?;
        Ok(notice)
    }
}

/// Lets the call go ahead, or fails it with `error`. The caller may be gone by now.
pub fn answer_notice(listener: BorrowedFd, id: u64, error: Option<i32>) {
    let flags = if error.is_none() { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
    let answer = libc::seccomp_notif_resp { id, val: 0, error: -error.unwrap_or(0), flags };
    // SAFETY: this ioctl reads exactly one answer.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
}

/// Makes the call return a copy of `fd`.
pub fn answer_with_descriptor(listener: BorrowedFd, id: u64, fd: BorrowedFd) -> io::Result<()> {
    let (flags, srcfd) = (libc::SECCOMP_ADDFD_FLAG_SEND as u32, fd.as_raw_fd() as u32);
    let answer = libc::seccomp_notif_addfd { id, flags, srcfd, newfd: 0, newfd_flags: 0 };
    // SAFETY: this ioctl reads exactly one such request.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &answer) })
        .map(drop)
}
