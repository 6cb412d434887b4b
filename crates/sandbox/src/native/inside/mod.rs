//! The processes that make and keep sandboxes. Each has one thread, so it can fork freely.
//!
//! ```text
//! zygote             one per harness; root of a user namespace that maps no real user
//! └─ supervisor      one per sandbox; first process of the outer pid namespace
//!    ├─ the judge    outer pid namespace; the supervisor's mounts
//!    ├─ init         first process of the inner pid namespace; mounts, user and network of its own
//!    └─ the agent    in init's namespaces
//! ```
//!
//! Agent and judge both run in init's user namespace, so neither has any power over the supervisor.

pub(crate) mod account;
mod changes;
mod children;
mod filter;
mod followed;
mod gauge;
mod init;
mod judge_side;
mod late;
mod launch;
mod layers;
mod mounts;
mod netlink;
mod network;
mod processes;
mod pulse;
mod root;
mod source;
mod supervisor;
mod sys;
mod untrusted;
mod usage;
mod volumes;
mod watch;
mod zygote;

pub use layers::layer_folder;
pub use untrusted::UNTRUSTED_SCRIPT;
pub use zygote::serve;

/// Read-only in every sandbox, and the same in all.
pub const OUTFIT: &str = "/dev/trialrun";

/// The host's folders that the `host` image shows, where they are not links.
pub const SYSTEM_FOLDERS: [&str; 7] = ["usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"];

/// Names the step in an error from the kernel, which would not say.
trait Doing<T> {
    fn doing(self, step: impl std::fmt::Display) -> std::io::Result<T>;
}

impl<T, E: Into<std::io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, step: impl std::fmt::Display) -> std::io::Result<T> {
        self.map_err(Into::into)
            .map_err(|error| std::io::Error::new(error.kind(), format!("cannot {step}: {error}")))
    }
}
