//! The seccomp programs: one that every sandbox runs under, and one that reports the judge's writes.

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF, sock_filter,
};

#[cfg(target_arch = "x86_64")]
const NATIVE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const NATIVE: u32 = 0xc000_00b7;
const I386: u32 = 0x4000_0003;

/// A call that changes files, and which of its arguments hold what.
#[derive(Clone, Copy)]
pub enum Call {
    /// With the argument that holds the flags, where the filter can see them.
    Open(Place, Option<usize>),
    Delete(Place),
    Rename(Place, Place),
    Link(Place, Place),
    Symlink(usize, Place),
}

/// The arguments that hold a folder's descriptor, if any, and a path.
pub type Place = (Option<usize>, usize);

const fn at(folder: usize) -> Place {
    (Some(folder), folder + 1)
}

#[cfg(target_arch = "x86_64")]
macro_rules! only_x86 {
    ($name:ident) => {
        libc::$name
    };
}
#[cfg(not(target_arch = "x86_64"))]
macro_rules! only_x86 {
    ($name:ident) => {
        -1
    };
}

/// Each call's native number, and its number for 32-bit x86 programs.
const WRITING: [(i64, i64, Call); 14] = [
    (libc::SYS_openat, 295, Call::Open(at(0), Some(2))),
    (libc::SYS_openat2, 437, Call::Open(at(0), None)),
    (only_x86!(SYS_open), 5, Call::Open((None, 0), Some(1))),
    (only_x86!(SYS_creat), 8, Call::Open((None, 0), None)),
    (libc::SYS_truncate, 92, Call::Open((None, 0), None)),
    (libc::SYS_unlinkat, 301, Call::Delete(at(0))),
    (only_x86!(SYS_unlink), 10, Call::Delete((None, 0))),
    (libc::SYS_renameat2, 353, Call::Rename(at(0), at(2))),
    (if cfg!(target_arch = "x86_64") { 264 } else { 38 }, 302, Call::Rename(at(0), at(2))),
    (only_x86!(SYS_rename), 38, Call::Rename((None, 0), (None, 1))),
    (libc::SYS_linkat, 303, Call::Link(at(0), at(2))),
    (only_x86!(SYS_link), 9, Call::Link((None, 0), (None, 1))),
    (libc::SYS_symlinkat, 304, Call::Symlink(0, at(1))),
    (only_x86!(SYS_symlink), 83, Call::Symlink(0, (None, 1))),
];

/// Calls that need no capability and reach past the namespaces, or are a known way into the kernel.
const REFUSED: [(i64, i64); 10] = [
    (libc::SYS_add_key, 286),
    (libc::SYS_request_key, 287),
    (libc::SYS_keyctl, 288),
    (libc::SYS_bpf, 357),
    (libc::SYS_perf_event_open, 336),
    (libc::SYS_userfaultfd, 374),
    (libc::SYS_io_uring_setup, 425),
    (libc::SYS_open_by_handle_at, 342),
    (libc::SYS_syslog, 103),
    // `socketcall` hides the address family from the filter.
    (-1, 102),
];

pub const WRITE_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

/// Takes `action` on a call, if `test` (an argument, a jump and a value) holds or is absent.
struct Rule {
    numbers: (i64, i64),
    test: Option<(usize, u32, u32)>,
    action: u32,
}

pub fn general() -> Vec<sock_filter> {
    let action = SECCOMP_RET_ERRNO | libc::EPERM as u32;
    let mut rules = Vec::from(REFUSED.map(|numbers| Rule { numbers, test: None, action }));
    // A virtual machine's socket to its host belongs to no network namespace.
    let test = Some((0, BPF_JEQ, libc::AF_VSOCK as u32));
    rules.push(Rule { numbers: (libc::SYS_socket, 359), test, action });
    compile(&rules)
}

pub fn writes() -> Vec<sock_filter> {
    compile(&WRITING.map(|(native, i386, call)| {
        let flags = if let Call::Open(_, flags) = call { flags } else { None };
        let test = flags.map(|argument| (argument, BPF_JSET, WRITE_FLAGS as u32));
        Rule { numbers: (native, i386), test, action: SECCOMP_RET_USER_NOTIF }
    }))
}

pub fn call_of(data: &libc::seccomp_data) -> Option<Call> {
    let number = |row: &(i64, i64, Call)| if data.arch == NATIVE { row.0 } else { row.1 };
    WRITING.iter().find(|row| number(row) == i64::from(data.nr)).map(|row| row.2)
}

fn compile(rules: &[Rule]) -> Vec<sock_filter> {
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let unless = |jump, value, skip: usize| step(BPF_JMP | jump | BPF_K, value, 0, skip as u8);
    let give = |action| step(BPF_RET | BPF_K, action, 0, 0);
    let unknown = give(SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    let mut program = vec![load(4)];
    for architecture in [NATIVE, I386] {
        // Numbers from here up are the x32 convention's.
        let mut part = vec![load(0), unless(BPF_JGE, 1 << 30, 1), unknown];
        for rule in rules {
            let number = if architecture == NATIVE { rule.numbers.0 } else { rule.numbers.1 };
            let Ok(number) = u32::try_from(number) else { continue };
            match rule.test {
                None => part.extend([unless(BPF_JEQ, number, 1), give(rule.action)]),
                Some((argument, jump, value)) => part.extend([
                    unless(BPF_JEQ, number, 4),
                    load(16 + 8 * argument as u32),
                    unless(jump, value, 1),
                    give(rule.action),
                    give(SECCOMP_RET_ALLOW),
                ]),
            }
        }
        part.push(give(SECCOMP_RET_ALLOW));
        program.push(unless(BPF_JEQ, architecture, part.len()));
        program.extend(part);
    }
    program.push(unknown);
    program
}
