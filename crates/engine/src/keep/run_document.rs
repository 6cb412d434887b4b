//! Reads the document of a run's archive with a few trials in memory at a time.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;
use std::io::{self, BufReader, Read};
use std::sync::mpsc::sync_channel;
use std::thread;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use trialrun_core::{Context, Error, History, Result, Run};

use super::archive::{Archive, MAX_PIECE_BYTES, READ, check_format};
use crate::run::MAX_TRIALS;

const BATCH_BYTES: u64 = 256 << 10;

/// Shows `take` each trial once, by its number, and gives the plan.
pub fn read(archive: &Archive, take: &mut dyn FnMut(u32, History) -> Result<()>) -> Result<Run> {
    // Parsing takes as long as storing, so the two go side by side.
    let (sender, batches) = sync_channel(1);
    let parse = move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let send = |batch| sender.send(batch).map_err(|_| Error::new("nobody takes the trials"));
        let run = parse(archive, &mut |number, history, size| {
            batch.push((number, history));
            bytes += size;
            if bytes >= BATCH_BYTES {
                bytes = 0;
                send(std::mem::take(&mut batch))?;
            }
            Ok(())
        });
        send(batch).and(run)
    };
    thread::scope(|scope| {
        let parser = thread::Builder::new().spawn_scoped(scope, parse).context(READ)?;
        batches.into_iter().flatten().try_for_each(|(number, history)| take(number, history))?;
        parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Also gives about how many bytes the trial took.
type Take<'a> = &'a mut dyn FnMut(u32, History, u64) -> Result<()>;

fn parse(archive: &Archive, take: Take) -> Result<Run> {
    let room = Cell::new(MAX_PIECE_BYTES);
    let text =
        BufReader::with_capacity(1 << 16, Rationed { text: archive.document(), room: &room });
    let mut json = serde_json::Deserializer::from_reader(text);
    let mut reader = Reader { take, room: &room, refusal: None };
    let run = json.deserialize_map(Whole(&mut reader)).and_then(|run| json.end().map(|()| run));
    reader.refusal.map_or_else(|| run.context(READ), Err)
}

struct Rationed<'a, R> {
    text: R,
    /// What may be read before the next trial begins.
    room: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        let room = self.room.get().checked_sub(count as u64);
        self.room.set(room.ok_or_else(|| io::Error::other("a record is over the limit of 1 GiB"))?);
        Ok(count)
    }
}

struct Reader<'a> {
    take: Take<'a>,
    room: &'a Cell<u64>,
    /// An error of ours, which the parser's would lose the hint of.
    refusal: Option<Error>,
}

impl Reader<'_> {
    fn unless_refused<E: de::Error>(&mut self, result: Result<()>) -> Result<(), E> {
        result.map_err(|error| E::custom(self.refusal.insert(error)))
    }
}

struct Whole<'r, 'a>(&'r mut Reader<'a>);

impl<'de> Visitor<'de> for Whole<'_, '_> {
    type Value = Run;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a run")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Run, M::Error> {
        let (mut has_format, mut has_trials, mut run) = (false, false, None);
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "format" => {
                    has_format = true;
                    self.0.unless_refused::<M::Error>(check_format(map.next_value()?))?;
                }
                "run" if run.is_none() => run = Some(map.next_value()?),
                "trials" if !has_trials => {
                    has_trials = true;
                    map.next_value_seed(Trials(&mut *self.0))?;
                }
                "run" | "trials" => {
                    return Err(de::Error::custom(format!("`{key}` is there twice")));
                }
                _ => {
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        match (has_format, has_trials) {
            (false, _) => Err(de::Error::missing_field("format")),
            (_, false) => Err(de::Error::missing_field("trials")),
            _ => run.ok_or_else(|| de::Error::missing_field("run")),
        }
    }
}

struct Trials<'r, 'a>(&'r mut Reader<'a>);

impl<'de> DeserializeSeed<'de> for Trials<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Trials<'_, '_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("trials by their numbers")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let mut seen = HashSet::new();
        while let Some(number) = map.next_key::<u32>()? {
            if !seen.insert(number) || seen.len() > MAX_TRIALS {
                return Err(de::Error::custom(format!("trial {number} is one too many")));
            }
            self.0.room.set(MAX_PIECE_BYTES);
            let history = map.next_value()?;
            let taken = (self.0.take)(number, history, MAX_PIECE_BYTES - self.0.room.get());
            self.0.unless_refused::<M::Error>(taken)?;
        }
        Ok(())
    }
}
