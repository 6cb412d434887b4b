//! Samples what a sandbox uses, keeps the peaks, and says when it passes a limit.

use std::io;
use std::time::{Duration, Instant};

use super::super::limits::{Bounds, Limit, Reading};
use super::processes::{Process, Tally};
use super::root::Root;
use super::sys;
use super::usage::{Files, Folders, Memory};
use crate::hierarchy::{figure, free_on_machine, text};
use crate::tree;

/// The pause between samples, which doubles while nothing stirs.
const BUSY: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_millis(1600);

/// A measurement waits so many times as long as it last took.
const THRIFT: u32 = 30;

/// With no declared limit, a sandbox may hold so many times what is still free.
const SHARE: u64 = 3;
/// Even within its declared storage, it may not take the last of the disk.
const DECLARED_SHARE: u64 = 19;
/// One that holds no more than this is not why the machine is full.
const MODEST: u64 = 256 << 20;
/// A machine that cannot give a sandbox this much, or less if that is all it declares, is short.
const FAIR: u64 = 2 << 30;

pub struct Breach {
    pub limit: Limit,
    /// In bytes or processes.
    pub allowed: u64,
    pub by_agent: bool,
    pub by_judge: bool,
}

impl std::fmt::Display for Breach {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.limit, self.allowed) {
            (Limit::Processes, count) => write!(f, "{count} processes"),
            (limit, bytes) => write!(f, "{} MB of {}", bytes >> 20, limit.name()),
        }
    }
}

pub struct Gauge {
    bounds: Bounds,
    folders: Folders,
    init: i32,
    reading: Reading,
    /// Absent while nothing runs.
    pub due: Option<Instant>,
    pause: Duration,
    processes: Vec<Tally>,
    /// The most bytes of memory seen.
    memory: u64,
    /// The processor time of orphans that have ended, which no parent accounts for.
    lost_sec: f64,
    survey: Survey,
    /// What was on the disk when the judge began, which does not count against it.
    inherited: Option<u64>,
    /// Likewise the files in memory of an agent that was killed for them. If they counted, the
    /// judge would live or die by whether it was over before the first sample.
    left_in_memory: u64,
    /// How often the kernel had killed for memory when the first sample was taken.
    kills_before: Option<u64>,
}

struct Survey {
    files: Files,
    free: u64,
    ended: Instant,
    took: Duration,
    /// Something has run since.
    is_stale: bool,
}

impl Gauge {
    /// `in_memory` are the folders, besides `/dev/shm`, whose files take memory.
    pub fn new(bounds: Bounds, root: &Root, in_memory: &[String], init: i32) -> io::Result<Self> {
        let open = |at: &str| tree::open_in(&root.folder, at.as_ref(), rustix::fs::OFlags::PATH);
        let in_memory = in_memory.iter().map(|it| &**it).chain(["/dev/shm"]);
        let in_memory = in_memory.filter_map(|at| open(at).ok()).collect();
        let folders = Folders { upper: root.upper.try_clone()?, in_memory };
        let (files, free, took) = Default::default();
        let survey = Survey { files, free, ended: Instant::now(), took, is_stale: true };
        let (reading, due, processes, memory, lost_sec, inherited) = Default::default();
        let pause = BUSY;
        Ok(Self {
            bounds,
            folders,
            init,
            reading,
            due,
            pause,
            processes,
            memory,
            lost_sec,
            survey,
            inherited,
            left_in_memory: 0,
            kills_before: None,
        })
    }

    /// What the machine is short of. It is asked before anything runs, so no agent can sway it.
    pub fn scarce(&self) -> Vec<Limit> {
        let rooms =
            [(Limit::Memory, self.memory_room(0)), (Limit::Storage, self.folders.free_on_disk())];
        let is_short = |&(limit, room): &(Limit, u64)| match limit.declared_in(&self.bounds.limits)
        {
            Some(declared) => share_of(room, DECLARED_SHARE) < declared.min(FAIR),
            None => share_of(room, SHARE) < FAIR,
        };
        rooms.into_iter().filter(is_short).map(|it| it.0).collect()
    }

    /// A command was killed outright, which may have been the kernel's doing.
    pub fn note_kill(&mut self) {
        if !self.bounds.memory_is_held && self.kills_before.is_some_and(|it| it < kernel_kills()) {
            self.reading.exceeded.get_or_insert(Limit::Memory);
        }
    }

    /// A command is about to begin. One that is soon over is never sampled.
    pub fn wake(&mut self, for_judge: bool) {
        if for_judge && self.inherited.is_none() {
            self.count_files();
            self.inherited = Some(self.survey.files.on_disk);
            if self.reading.exceeded == Some(Limit::Memory) {
                self.left_in_memory = self.folders.bytes_in_memory();
            }
        }
        let soon = Instant::now() + BUSY;
        self.due = Some(self.due.map_or(soon, |due| due.min(soon)));
        (self.pause, self.survey.is_stale) = (BUSY, true);
        self.reading.peak.processes = self.reading.peak.processes.max(1);
    }

    /// Nothing has run since the last sample, and that was a thorough one.
    pub fn is_settled(&self) -> bool {
        self.due.is_none() && !self.survey.is_stale
    }

    pub fn reading(&self) -> Reading {
        self.reading
    }

    /// A `thorough` one counts the files however long that takes.
    pub fn sample(&mut self, thorough: bool) -> Option<Breach> {
        let began = Instant::now();
        if !thorough {
            self.kills_before.get_or_insert_with(kernel_kills);
        }
        let mut processes = Tally::all();
        processes.retain(|it| it.id != self.init);
        let stirred = processes != self.processes;
        self.processes = processes;
        self.survey.is_stale |= stirred;
        self.account_for_ended();
        let crowded = self.count_processes();
        let (counting, before) = (Instant::now(), self.survey.files);
        let overfull = self.check_storage(thorough);
        let counting = counting.elapsed();
        let grown = stirred || self.survey.files.nameless > before.nameless;
        let breach = crowded.or_else(|| grown.then(|| self.check_memory())?).or(overfull);

        let took = began.elapsed().saturating_sub(counting);
        self.pause = if stirred { BUSY.max(took * THRIFT) } else { self.pause * 2 }.min(IDLE);
        self.due = (!self.processes.is_empty()).then(|| Instant::now() + self.pause);
        self.reading.exceeded = self.reading.exceeded.or(breach.as_ref().map(|it| it.limit));
        breach
    }

    /// What was written between a breach and the kill is not held against the next command.
    pub fn forgive(&mut self) {
        self.survey.is_stale = true;
        self.count_files();
    }

    fn count_files(&mut self) {
        if !self.survey.is_stale {
            return;
        }
        let (began, free) = (Instant::now(), self.folders.free_on_disk());
        let files = self.folders.survey(&self.processes);
        let (ended, took) = (Instant::now(), began.elapsed());
        self.survey = Survey { files, free, ended, took, is_stale: false };
        let peak = &mut self.reading.peak;
        peak.storage_mb = peak.storage_mb.max(megabytes(files.on_disk));
    }

    /// The kernel's totals for ended commands cover those too short to be sampled.
    fn account_for_ended(&mut self) {
        let (ended_sec, largest) = sys::use_by_ended_children();
        let known = ended_sec + self.processes.iter().map(Tally::cpu_sec).sum::<f64>();
        let peak = &mut self.reading.peak;
        self.lost_sec = self.lost_sec.max(peak.cpu_sec - known);
        peak.cpu_sec = ((known + self.lost_sec) * 1000.0).round() / 1000.0;
        peak.memory_mb = peak.memory_mb.max(megabytes(largest));
    }

    fn count_processes(&mut self) -> Option<Breach> {
        let count: u64 = self.processes.iter().map(|it| it.threads).sum();
        self.reading.peak.processes = self.reading.peak.processes.max(count as u32);
        let allowed = self.bounds.processes();
        (count > allowed).then(|| self.blame(Limit::Processes, allowed, |it| it.threads))
    }

    fn check_memory(&mut self) -> Option<Breach> {
        let named = self.folders.bytes_in_memory().saturating_sub(self.left_in_memory);
        let in_files = named + self.survey.files.nameless;
        let total = |how| Memory::total(self.processes.iter().map::<_, fn(_) -> _>(how), in_files);
        // The exact figure takes a walk of every page, so it is read only if it could matter.
        let most = total(Memory::at_most);
        if most <= self.memory + self.memory / 16 && most <= self.memory_allowed(most) {
            return None;
        }
        let held = total(Memory::exactly);
        self.memory = self.memory.max(held);
        self.reading.peak.memory_mb = self.reading.peak.memory_mb.max(megabytes(held));
        let (allowed, weigh) = (self.memory_allowed(held), |it: &Tally| Memory::at_most(it).own);
        (held > allowed).then(|| self.blame(Limit::Memory, allowed, weigh))
    }

    fn memory_allowed(&self, held: u64) -> u64 {
        match Limit::Memory.declared_in(&self.bounds.limits) {
            Some(_) if self.bounds.memory_is_held => u64::MAX,
            Some(declared) => declared,
            None if held <= MODEST => MODEST,
            None => share_of(self.memory_room(held), SHARE),
        }
    }

    /// What would be free without this sandbox.
    fn memory_room(&self, held: u64) -> u64 {
        let without_it = free_on_machine().map(|free| free + held);
        without_it.into_iter().chain(self.bounds.room).min().unwrap_or(u64::MAX)
    }

    fn check_storage(&mut self, thorough: bool) -> Option<Breach> {
        let Survey { files, free: was_free, ended, took, .. } = self.survey;
        let (free, before) = (self.folders.free_on_disk(), files.on_disk);
        // All that the disk has lost since the files were counted may be this sandbox's doing.
        let most = before + was_free.saturating_sub(free);
        let is_urgent = most > before && most > self.storage_allowed(most, free);
        self.survey.is_stale |= is_urgent;
        if !thorough && ended.elapsed() < took * if is_urgent { 2 } else { THRIFT } {
            return None;
        }
        self.count_files();
        let held = self.survey.files.on_disk;
        let allowed = self.storage_allowed(held, free);
        // One that is over the limit may still run commands that add nothing, or make room.
        let limit = Limit::Storage;
        (held > allowed.max(before)).then_some(Breach {
            limit,
            allowed,
            by_agent: true,
            by_judge: true,
        })
    }

    fn storage_allowed(&self, held: u64, free: u64) -> u64 {
        let inherited = self.inherited.unwrap_or(0);
        let room = free.saturating_add(held.saturating_sub(inherited));
        inherited.saturating_add(match Limit::Storage.declared_in(&self.bounds.limits) {
            Some(declared) => declared.min(share_of(room, DECLARED_SHARE)),
            None => share_of(room, SHARE),
        })
    }

    /// On the side that has more.
    fn blame(&self, limit: Limit, allowed: u64, weigh: impl Fn(&Tally) -> u64) -> Breach {
        let mut sides = [0, 0];
        for process in self.processes.iter().filter(|_| self.inherited.is_some()) {
            let Some(found) = Process::read(process.id) else { continue };
            sides[usize::from(found.on_agent_side)] += weigh(process);
        }
        let by_judge = sides[0] > sides[1];
        Breach { limit, allowed, by_agent: !by_judge, by_judge }
    }
}

/// So much of `room` that it is `share` times what is left.
fn share_of(room: u64, share: u64) -> u64 {
    (room / (share + 1) * share).max(MODEST)
}

fn kernel_kills() -> u64 {
    figure(&text("/proc/vmstat"), "oom_kill").unwrap_or(0)
}

fn megabytes(bytes: u64) -> u64 {
    bytes.div_ceil(1 << 20)
}
