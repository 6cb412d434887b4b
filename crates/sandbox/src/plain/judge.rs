//! The judge's side: a folder beside the agent's, under a name that the agent is never told.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::fs::CWD;
use rustix::process::Pid;
use trialrun_core::{Change, ChangeKind};

use super::errand;
use super::files::{self, Files};
use super::launch::{Launcher, without_forks};
use super::paths::under;
use super::processes::{self, Processes};
use super::yard::Scratch;
use crate::{
    Command, JudgeRules, Judged, Launch, TESTS, UNTRUSTED, VERDICTS, Writer, Writes, tree,
};

const LOGS: &str = "/logs";

pub struct Judge {
    // Ends the processes, so it is dropped before their files.
    pub processes: Processes,
    pub launcher: Launcher,
    rules: JudgeRules,
    door: UnixListener,
    errands: Vec<(Pid, UnixStream)>,
    verdicts: OwnedFd,
    _folder: Scratch,
}

impl Judge {
    pub fn open(
        trial: &Path,
        agent: &Launcher,
        files: &Files,
        tests: &mut dyn Read,
        rules: &JudgeRules,
    ) -> io::Result<Self> {
        let folder = Scratch::within(trial, "j")?;
        let (place, mut paths) = (&*folder.0, agent.paths.clone());
        for path in [TESTS, LOGS] {
            paths.put(path, under(place, path));
        }
        let top = tree::open_folder(CWD, place)?;
        let verdicts = tree::make_folders(top.as_fd(), VERDICTS.as_ref())?;
        files.lay_from_image(TESTS.as_ref(), top.as_fd(), &paths)?;
        files::lay(tree::make_folders(top.as_fd(), TESTS.as_ref())?.as_fd(), tests, &paths, &[])?;
        for name in files.names_in(LOGS.as_ref()) {
            let path = Path::new(LOGS).join(name);
            if path != Path::new(VERDICTS) {
                // A name that differs only in case may be taken.
                let _ = symlink(agent.paths.real(&path), under(place, &path));
            }
        }
        let (harness, socket) = (std::env::current_exe()?.canonicalize()?, place.join("door"));
        std::fs::create_dir(place.join("bin"))?;
        let door = without_forks(|| {
            let mut options = std::fs::OpenOptions::new();
            options.write(true).create_new(true).mode(0o755);
            options
                .open(place.join("bin/untrusted"))?
                .write_all(&errand::script(&harness, &socket))?;
            UnixListener::bind(&socket)
        })?;
        door.set_nonblocking(true)?;
        paths.put(Path::new(UNTRUSTED).parent().unwrap_or(place), place.join("bin"));
        let mut profile = agent.profile.clone();
        if let Some(profile) = &mut profile {
            profile.readable.push(harness);
            profile.writable.push(place.into());
            profile.any_port = true;
        }
        Ok(Self {
            processes: Processes::new(trial, "judge"),
            launcher: Launcher { paths, profile },
            rules: rules.clone(),
            errands: Vec::new(),
            _folder: folder,
            door,
            verdicts,
        })
    }

    /// Readable when the judge asks for an errand.
    pub fn door(&self) -> BorrowedFd<'_> {
        self.door.as_fd()
    }

    /// Starts the errands that were asked for, and answers for those that have ended. Says whether
    /// any is under way.
    pub fn serve(&mut self, agent: &Launcher) -> bool {
        if let Ok((mut stream, _)) = without_forks(|| self.door.accept()) {
            match self.start_errand(&stream, agent) {
                Ok(leader) => self.errands.push((leader, stream)),
                Err(why) => drop(stream.write_all(why.to_string().as_bytes())),
            }
        }
        self.errands.retain_mut(|(leader, stream)| {
            if let Some(code) = processes::exit_code(*leader) {
                let _ = stream.write_all(&[code as u8]);
                self.processes.release(*leader);
                return false;
            }
            let is_awaited = stream.read(&mut [0]).is_err();
            if !is_awaited {
                processes::kill_command(*leader, false);
                self.processes.release(*leader);
            }
            is_awaited
        });
        !self.errands.is_empty()
    }

    /// Its paths go out as the judge's and come in as the agent's, so none names the judge's folder.
    fn start_errand(&mut self, stream: &UnixStream, agent: &Launcher) -> io::Result<Pid> {
        let (Command { argv, mut env, workdir, .. }, streams) = errand::receive(stream)?;
        stream.set_nonblocking(true)?;
        let paths = &self.launcher.paths;
        env.retain(|(name, _)| !self.rules.private_env.iter().any(|it| name == it.as_str()));
        let command = Command {
            argv: argv.iter().map(|it| paths.word_outward(it)).collect(),
            env: env.into_iter().map(|(name, it)| (name, paths.word_outward(&it))).collect(),
            workdir: paths.word_outward(&workdir),
            ..Command::default()
        };
        Ok(self.processes.add(agent.spawn(&command, &self.processes.mark, streams)?))
    }

    /// Who wrote what is not known, so every file of the verdict is put down to one writer. That
    /// still shows a reward which the grader itself never writes.
    pub fn close(mut self) -> io::Result<Judged> {
        self.processes.kill();
        let (mut files, mut changes) = (Vec::new(), Vec::new());
        let leaving = self.launcher.paths.leaving();
        for (name, bytes) in tree::verdict_files(self.verdicts.as_fd())? {
            let path = Path::new(VERDICTS).join(&name);
            if self.rules.deny.iter().flat_map(|it| &it.changes).all(|it| it.path != path) {
                let size = bytes.as_ref().map_or(0, |it| it.len() as u64);
                changes.push(Change { path, kind: ChangeKind::File { size } });
                files.push((name, bytes.map(|it| tree::rewritten(it, &leaving))));
            }
        }
        let unknown =
            Launch { program: "some program".into(), interprets: false, script: "".into() };
        let writer = Writer { lineage: vec![unknown], ..Writer::default() };
        Ok(Judged { files, writes: vec![Writes { writer, changes }], late: Vec::new() })
    }
}
