//! The small process that every sandbox is forked from.
//!
//! It starts in the cache folder, with a channel to the harness as its standard input or, as a
//! container's first process, with a socket to call the harness on.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::fs::{CWD, FlockOperation, Gid, Uid};
use rustix::mount::{self, MountPropagationFlags};
use rustix::process::{self, WaitOptions};
use rustix::thread::{self, UnshareFlags};

use super::super::container::KIT;
use super::super::wire::{Answer, Channel, Job, Outfit};
use super::init::Users;
use super::root::{CONTAINER, enter_root, mount_memory};
use super::{Doing, OUTFIT, SYSTEM_FOLDERS, filter, layers, source, supervisor, sys};
use crate::tree;

pub fn serve(in_container: bool) -> io::Result<()> {
    let channel = Channel(match in_container {
        true => UnixStream::connect(format!("{KIT}/socket"))?,
        false => io::stdin().as_fd().try_clone_to_owned()?.into(),
    });
    rustix::stdio::dup2_stdin(fs::File::open("/dev/null")?)?;
    // Ctrl-C is for the harness, which then ends the sandboxes in order.
    let _ = process::setsid();
    let mut spaces = UnshareFlags::NEWNS;
    spaces.set(UnshareFlags::NEWUSER, !in_container);
    answer(&channel, sys::unshare(spaces).doing("make a user namespace"))?;
    let outfit: Outfit = channel.receive()?;
    let furnished = furnish(&outfit, in_container).and_then(|it| Ok((it, fs::File::open(".")?)));
    let (_lock, cache) = furnished.inspect_err(|error| drop(answer::<()>(&channel, Err(error))))?;
    channel.send_with::<Answer<()>>(&Ok(()), &[cache.as_fd()])?;
    drop(cache);
    let ids = Users { count: outfit.ids, are_real: in_container };
    // Without its own streams, a harness that is killed leaves no pipe open.
    rustix::stdio::dup2_stderr(fs::File::open("/dev/null")?)?;
    let scratch = format!("scratch/{}", outfit.scratch);
    sys::ignore_children(true);
    sys::fork(libc::SIGCHLD, || {
        sys::close_all_but(io::stdin().as_fd());
        sweep().is_err().into()
    })?;

    for number in 0u64.. {
        let Ok(((), mut fds)) = channel.receive_with() else { break };
        let Some(job) = fds.pop().map(|fd| Channel(fd.into())) else { continue };
        let forked = sys::fork(libc::SIGCHLD | libc::CLONE_NEWPID | libc::CLONE_NEWNS, || {
            sys::close_all_but(job.0.as_fd());
            work(&job, &format!("{scratch}/{number}"), ids).is_err().into()
        });
        if let Err(error) = forked.doing("start a sandbox") {
            let _ = answer::<()>(&job, Err(error));
        }
    }
    // With children ignored, this returns once the last has gone.
    let _ = process::wait(WaitOptions::empty());
    tree::remove(CWD, scratch.as_ref())
}

pub fn answer<T: serde::Serialize>(
    channel: &Channel,
    result: Result<T, impl ToString>,
) -> io::Result<()> {
    channel.send::<Answer<T>>(&result.map_err(|error| error.to_string()))
}

fn work(channel: &Channel, scratch: &str, ids: Users) -> io::Result<()> {
    let own = process::pidfd_open(process::getpid(), process::PidfdFlags::empty())?;
    channel.send_with::<Answer<()>>(&Ok(()), &[own.as_fd()])?;
    drop(own);
    let (job, cgroups) = channel.receive_with()?;
    let worked = match job {
        Job::Supervise(layout) => supervisor::supervise(channel, layout, cgroups, scratch, ids),
        Job::Read(image) => source::serve(channel, image, scratch),
        Job::AddLayer(packing) => answer(channel, layers::add(channel, scratch, packing)),
        Job::PackLayer(layer) => {
            answer(channel, channel.send_stream(|out| layers::export(layer, out)))
        }
        Job::Remove(paths) => {
            let removed = paths.iter().try_for_each(|path| layers::discard(path, scratch));
            answer(channel, removed)
        }
    };
    tree::remove(CWD, scratch.as_ref()).and(worked)
}

/// Becomes the namespace's root, in a tree that holds only what sandboxes are made of, since each
/// sandbox copies every mount. Returns the lock that marks the scratch folder as in use.
fn furnish(outfit: &Outfit, in_container: bool) -> io::Result<fs::File> {
    // Any folder will do to build the new root on, but an image need not have the first.
    let (stage, host) =
        if in_container { ("/dev/shm", format!("{KIT}/host")) } else { ("/tmp", String::new()) };
    // The sandbox's root may have no way to them.
    let open = |it: &OsString| fs::File::open(it).doing(format_args!("open {}", it.display()));
    let lent = outfit.lent.iter().map(open).collect::<io::Result<Vec<_>>>()?;
    if in_container {
        ["layers", "scratch"].iter().try_for_each(fs::create_dir_all)?;
    }
    if outfit.ids > 1 {
        thread::set_thread_groups(&[]).doing("drop groups")?;
    }
    thread::set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT).doing("change group")?;
    thread::set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT).doing("change user")?;
    // The change of user took this away, and with it the use of `/proc/PID` for mapping ids.
    process::set_dumpable_behavior(process::DumpableBehavior::Dumpable)?;
    process::umask(0o022.into());
    let lock = claim_scratch(&outfit.scratch).doing("make a scratch folder")?;

    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount::mount_change("/", private).doing("make mounts private")?;
    mount_memory(stage, "mode=755")?;
    let staged = |path: &str| Path::new(stage).join(path.trim_start_matches('/'));
    let show = |from: &str, to: &str| {
        fs::create_dir_all(staged(to))?;
        mount::mount_bind_recursive(from, staged(to)).doing(format_args!("mount {from}"))
    };
    fs::create_dir(staged("cache"))?;
    mount::mount_bind(".", staged("cache")).doing("mount the cache folder")?;
    show("/proc", "proc")?;
    // Some containers have no such folder; programs then count processors another way.
    let _ =
        show("/sys/devices/system/cpu", "cpu").and_then(|()| sys::make_read_only(staged("cpu")));
    for folder in SYSTEM_FOLDERS {
        let path = format!("{host}/{folder}");
        if fs::symlink_metadata(&path).is_ok_and(|it| it.is_dir()) {
            show(&path, &format!("host/{folder}"))?;
            sys::make_read_only(staged(&format!("host/{folder}")))?;
        }
    }
    for (number, folder) in lent.iter().enumerate() {
        show(&format!("/proc/self/fd/{}", folder.as_raw_fd()), &format!("lent/{number}"))?;
        sys::make_read_only(staged(&format!("lent/{number}")))?;
    }
    if in_container {
        fs::create_dir(staged(CONTAINER))?;
        mount::mount_bind("/", staged(CONTAINER)).doing("mount the container's image")?;
    }
    for folder in ["root", "dev/pts", "dev/shm", "dev/task"] {
        fs::create_dir_all(staged(folder))?;
    }
    for device in ["null", "zero", "full", "random", "urandom", "tty"] {
        let device = format!("/dev/{device}");
        fs::write(staged(&device), "")?;
        mount::mount_bind(&device, staged(&device)).doing(format_args!("mount {device}"))?;
    }
    for (link, target) in [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")] {
        symlink(format!("/proc/self/fd{target}"), staged("dev").join(link))?;
    }
    symlink("pts/ptmx", staged("dev/ptmx"))?;
    for (name, bytes) in &outfit.files {
        let path = staged(OUTFIT).join(name);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        let mut file = fs::File::options().write(true).create_new(true).mode(0o555).open(path)?;
        io::Write::write_all(&mut file, bytes)?;
    }
    // Every sandbox's `/dev` is this folder, so none may write to it.
    mount::mount_remount(stage, mount::MountFlags::RDONLY, "").doing("seal the devices folder")?;
    enter_root(stage)?;
    process::chdir("/cache")?;
    sys::install_filter(&filter::general()).doing("install the seccomp filter")?;
    Ok(lock)
}

/// `scratch` itself is locked meanwhile, so that no sweep finds the new folder unlocked.
fn claim_scratch(name: &str) -> io::Result<fs::File> {
    let all = fs::File::open("scratch")?;
    rustix::fs::flock(&all, FlockOperation::LockShared)?;
    let own = Path::new("scratch").join(name);
    rustix::fs::mkdir(&own, 0o700.into())?;
    let lock = fs::File::open(own)?;
    rustix::fs::flock(&lock, FlockOperation::LockExclusive)?;
    Ok(lock)
}

/// Deletes the scratch folders of harnesses that are gone.
fn sweep() -> io::Result<()> {
    let all = tree::open_folder(CWD, "scratch")?;
    rustix::fs::flock(&all, FlockOperation::LockExclusive)?;
    let claim = |name: std::ffi::OsString| {
        let folder = tree::open_folder(&all, &name).ok()?;
        rustix::fs::flock(&folder, FlockOperation::NonBlockingLockExclusive).ok()?;
        Some((name, folder))
    };
    let stale: Vec<_> = tree::names(&all)?.into_iter().filter_map(claim).collect();
    rustix::fs::flock(&all, FlockOperation::Unlock)?;
    stale.iter().try_for_each(|(name, _)| tree::remove(all.as_fd(), name))
}
