//! The seccomp programs: the one that every sandbox runs under, and those that serve the judge.

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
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

/// The calls that Docker's default profile refuses, and that no missing capability stops.
const REFUSED: [(i64, i64); 31] = [
    (libc::SYS_add_key, 286),
    (libc::SYS_request_key, 287),
    (libc::SYS_keyctl, 288),
    (libc::SYS_bpf, 357),
    (libc::SYS_perf_event_open, 336),
    (libc::SYS_userfaultfd, 374),
    (libc::SYS_io_uring_setup, 425),
    (libc::SYS_io_uring_enter, 426),
    (libc::SYS_io_uring_register, 427),
    (libc::SYS_open_by_handle_at, 342),
    (libc::SYS_syslog, 103),
    (libc::SYS_fanotify_init, 338),
    (libc::SYS_quotactl, 131),
    (libc::SYS_quotactl_fd, 443),
    (libc::SYS_process_madvise, 440),
    (libc::SYS_mbind, 274),
    (libc::SYS_get_mempolicy, 275),
    (libc::SYS_set_mempolicy, 276),
    (libc::SYS_set_mempolicy_home_node, 450),
    (libc::SYS_migrate_pages, 294),
    (libc::SYS_move_pages, 317),
    (only_x86!(SYS_ustat), 62),
    (only_x86!(SYS_uselib), 86),
    (only_x86!(SYS_sysfs), 135),
    (only_x86!(SYS__sysctl), 149),
    // The three `lsm_` calls.
    (459, 459),
    (460, 460),
    (461, 461),
    // `vm86old` and `vm86`.
    (-1, 113),
    (-1, 166),
    // `socketcall`, which Docker allows, hides the address family from the filter.
    (-1, 102),
];

/// Docker's profile allows no call past `removexattrat`. The x32 convention's are far past it.
const LAST_CALL: u32 = 466;

/// A virtual machine's socket to its host belongs to no network namespace. The others are little
/// used, and the kernel would load a module for them.
const REFUSED_FAMILIES: [i32; 9] = [
    libc::AF_DECnet,
    libc::AF_ECONET,
    libc::AF_ATMSVC,
    libc::AF_IRDA,
    libc::AF_WANPIPE,
    libc::AF_ISDN,
    libc::AF_CAIF,
    libc::AF_ALG,
    libc::AF_VSOCK,
];
const LAST_FAMILY: u32 = 45;
const SOCKET: (i64, i64) = (libc::SYS_socket, 359);

const ALLOW: u32 = SECCOMP_RET_ALLOW;
const REFUSE: u32 = SECCOMP_RET_ERRNO | libc::EPERM as u32;

/// Linux and 32-bit Linux, each also with an old version number, and the value that only asks.
const PERSONALITIES: [u32; 5] = [0, 8, 0x2_0000, 0x2_0008, u32::MAX];

pub const WRITE_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

/// A call gets the action of the first case (an argument, a jump, a value and an action) that it
/// meets, or else `otherwise`.
struct Rule {
    numbers: (i64, i64),
    cases: Vec<(usize, u32, u32, u32)>,
    otherwise: u32,
}

impl Rule {
    fn always(numbers: (i64, i64), otherwise: u32) -> Self {
        Self { numbers, cases: Vec::new(), otherwise }
    }
}

/// The zygote installs it once for all sandboxes, so it leaves what supervisors need: the calls for
/// mounts and namespaces, which fail for a command anyway, and `kcmp` and `pidfd_getfd`, which give
/// no more than `ptrace` does.
pub fn general() -> Vec<sock_filter> {
    let mut rules = Vec::from(REFUSED.map(|numbers| Rule::always(numbers, REFUSE)));
    let mut cases = Vec::from(REFUSED_FAMILIES.map(|it| (0, BPF_JEQ, it as u32, REFUSE)));
    cases.push((0, BPF_JGT, LAST_FAMILY, REFUSE));
    rules.push(Rule { cases, ..Rule::always(SOCKET, ALLOW) });
    let cases = PERSONALITIES.map(|it| (0, BPF_JEQ, it, ALLOW)).into();
    rules.push(Rule { cases, ..Rule::always((libc::SYS_personality, 136), REFUSE) });
    compile(&rules)
}

/// Refuses the sockets that see others' TCP traffic. Those that `ping` uses stay.
pub fn no_capture() -> Vec<sock_filter> {
    // Of all types, only the obsolete `SOCK_PACKET` has this bit.
    const OLD_PACKET: u32 = 8;
    let mut cases = vec![
        (0, BPF_JEQ, libc::AF_PACKET as u32, REFUSE),
        (0, BPF_JEQ, libc::AF_NETLINK as u32, ALLOW),
        (1, BPF_JSET, OLD_PACKET, REFUSE),
    ];
    let (closes, waits_not) = (libc::SOCK_CLOEXEC, libc::SOCK_NONBLOCK);
    let stream = |flags| (1, BPF_JEQ, (libc::SOCK_STREAM | flags) as u32, ALLOW);
    cases.extend([0, closes, waits_not, closes | waits_not].map(stream));
    cases.push((2, BPF_JEQ, libc::IPPROTO_TCP as u32, REFUSE));
    compile(&[Rule { cases, ..Rule::always(SOCKET, ALLOW) }])
}

pub fn writes() -> Vec<sock_filter> {
    compile(&WRITING.map(|(native, i386, call)| match call {
        Call::Open(_, Some(argument)) => {
            let cases = vec![(argument, BPF_JSET, WRITE_FLAGS as u32, SECCOMP_RET_USER_NOTIF)];
            Rule { numbers: (native, i386), cases, otherwise: ALLOW }
        }
        _ => Rule::always((native, i386), SECCOMP_RET_USER_NOTIF),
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
        let mut part = vec![load(0), unless(BPF_JGT, LAST_CALL, 1), unknown];
        for rule in rules {
            let number = if architecture == NATIVE { rule.numbers.0 } else { rule.numbers.1 };
            let Ok(number) = u32::try_from(number) else { continue };
            let mut body = Vec::new();
            for &(argument, jump, value, action) in &rule.cases {
                body.extend([load(16 + 8 * argument as u32), unless(jump, value, 1), give(action)]);
            }
            body.push(give(rule.otherwise));
            part.push(unless(BPF_JEQ, number, body.len()));
            part.extend(body);
        }
        part.push(give(SECCOMP_RET_ALLOW));
        program.push(unless(BPF_JEQ, architecture, part.len()));
        program.extend(part);
    }
    program.push(unknown);
    program
}
