//! Builds each image that a plan needs, once.

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::Mutex;
use std::time::Instant;

use trialrun_core::{
    Blobs, Cause, Digest, Env, Environment, Event, Fault, Recipe, Result, Settings,
};
use trialrun_gateway::{Gateway, Policy};
use trialrun_sandbox::{Image, Site, resolve_alias};

use crate::Engine;
use crate::stream::{Emitter, cores, in_parallel};

/// By the recipe's digest. An image that cannot be had is a fault of its own tasks only.
pub type Images = HashMap<Digest, Result<Image, Fault>>;

/// `wanted` names each environment's task.
pub fn build(
    engine: &Engine,
    wanted: &[(&str, &Environment)],
    settings: &Settings,
    gateway: &Gateway,
    emitter: &Emitter,
) -> Result<Images> {
    let provider = engine.provider()?;
    let distinct: HashMap<_, _> = wanted.iter().rev().map(|it| (it.1.image.digest(), it)).collect();
    let (threads, images) = (distinct.len().min(cores()), Mutex::new(Images::new()));
    in_parallel(distinct.into_iter(), threads, |(digest, (task, environment))| {
        let from = resolve_alias(&environment.image.from, &settings.image_aliases).to_owned();
        let (began, timeout_sec) = (Instant::now(), environment.build_timeout_sec);
        let yard = Yard { engine, gateway, emitter, settings, task, began, timeout_sec };
        let built = provider.build(&Recipe { from, ..environment.image.clone() }, &yard);
        images
            .lock()
            .expect("nothing panics under this lock")
            .insert(digest, built.map_err(|it| Cause::Image.fault(it)));
        true
    });
    Ok(images.into_inner().expect("nothing panics under this lock"))
}

struct Yard<'a> {
    engine: &'a Engine,
    gateway: &'a Gateway,
    emitter: &'a Emitter<'a>,
    settings: &'a Settings,
    task: &'a str,
    began: Instant,
    timeout_sec: f64,
}

impl Site for Yard<'_> {
    fn blobs(&self) -> &dyn Blobs {
        &*self.engine.store
    }

    /// No agent runs in a build, so it may reach private mirrors.
    fn connect(&self, listener: TcpListener) -> Result<(Env, Box<dyn Send>)> {
        let egress = self.gateway.egress(
            listener,
            Policy { allow_hosts: self.settings.allow_hosts.clone(), private: true },
        )?;
        Ok((egress.env().into_iter().collect(), Box::new(egress)))
    }

    fn announce(&self, step: &str) {
        self.emitter.emit(Event::Preparing(format!("building {}: {step}", self.task)));
    }

    fn go_on(&self) -> bool {
        !self.engine.is_cancelled() && self.began.elapsed().as_secs_f64() < self.timeout_sec
    }
}
