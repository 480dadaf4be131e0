//! The thread of one source. It has the timers, and steps the [`Tailer`].
//!
//! It blocks on the file system, so a mount that hangs stops this source and nothing else.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use logchute_core::api::{InputCounters, Router, TailStatus};
use logchute_tail::fs::{Host, unix_nanos};
use logchute_tail::{Now, Paths, Tailer};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Source;
use super::checkpoint::write_pos_file;
use super::frames::Frames;
use super::hints::Hints;

const TICK: Duration = Duration::from_secs(1);
/// The outputs have the positions, so the checkpoint may be this far behind.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);
/// Hints are gathered for this long, so that a busy writer's lines share a frame and a sync.
const HINT_INTERVAL: Duration = Duration::from_millis(25);
/// Work whose cost grows with a folder is repeated no sooner than after so many times its duration.
const SURVEY_PAUSES: u32 = 4;
const REFRESH_PAUSES: u32 = 20;
/// How long a stop waits for syncs. A frame that it leaves is settled by its position.
const STOP_WAIT: Duration = Duration::from_secs(2);

/// The settings to run with, or `None` to stop.
pub type Commands = watch::Receiver<Option<Arc<Source>>>;

pub struct Driver {
    source: Arc<Source>,
    router: Arc<dyn Router>,
    tailer: Tailer,
    frames: Frames,
    hints: Option<Hints>,
    status: Arc<Mutex<TailStatus>>,
    started: Instant,
    due: Due,
    /// A survey may have changed which folders matter.
    has_surveyed: bool,
    /// Why the last save failed.
    unsaved: Option<String>,
}

/// The uptimes from which each kind of work may be done.
#[derive(Default)]
struct Due {
    tick: Duration,
    hints: Duration,
    survey: Duration,
    refresh: Duration,
    early_refresh: Duration,
    save: Duration,
    urgent_save: Duration,
}

fn now(started: Instant) -> Now {
    let (uptime, wall) = (started.elapsed(), unix_nanos(SystemTime::now()));
    Now { uptime, wall }
}

impl Driver {
    /// Finds the files, so that whatever is written to them from now on is read.
    pub fn open(
        source: Arc<Source>,
        router: Arc<dyn Router>,
        (counters, status): (Arc<InputCounters>, Arc<Mutex<TailStatus>>),
    ) -> io::Result<Self> {
        let (started, checkpoint) = (Instant::now(), &source.checkpoint);
        let places = (Arc::new(Host) as _, checkpoint.lock()?);
        let last_position = |stream| router.last_position(stream);
        let pos_file = checkpoint.read_pos_file()?;
        let tailer = Tailer::open(
            places,
            source.rules(),
            pos_file,
            &last_position,
            now(started),
        )?;
        let mut driver = Self {
            frames: Frames::new(router.clone(), counters, source.refused.clone()),
            source,
            router,
            tailer,
            hints: None,
            status,
            started,
            due: Due::default(),
            has_surveyed: true,
            unsaved: None,
        };
        driver.begin();
        Ok(driver)
    }

    /// Sets up what depends on the settings.
    fn begin(&mut self) {
        let hints = self
            .source
            .settings
            .enable_stat_watcher
            .then(Hints::new)
            .transpose();
        self.hints = hints.unwrap_or_else(|error| {
            tracing::warn!(%error, "files are only polled; see the sysctl fs.inotify.max_user_instances");
            None
        });
        self.has_surveyed = true;
        self.due.refresh = self.started.elapsed() + self.source.settings.refresh_interval;
        self.tick(now(self.started));
        if self.status.lock().tracked == 0 {
            let tag = &self.source.settings.tag;
            tracing::info!(%tag, "no file matches the `path` of this `tail` yet");
        }
    }

    pub async fn run(mut self, mut commands: Commands) {
        loop {
            let pause = self.step();
            let listens = self.started.elapsed() >= self.due.hints;
            let hints = self.hints.as_ref().filter(|_| listens);
            tokio::select! {
                biased;
                changed = commands.changed() => match changed.ok().and(commands.borrow().clone()) {
                    Some(source) => {
                        self.tailer.set_rules(source.rules(), now(self.started));
                        self.source = source;
                        self.begin();
                    }
                    None => break,
                },
                update = self.frames.next() => self.frames.take(update, &mut self.tailer),
                () = async {}, if pause.is_zero() => {}
                Some(()) = OptionFuture::from(hints.map(Hints::changed)) => {}
                () = tokio::time::sleep(pause) => {}
            }
        }
        self.stop().await;
    }

    /// Does what is due and gives one watch its turn. Returns how long nothing more is due.
    fn step(&mut self) -> Duration {
        let now = now(self.started);
        if now.uptime >= self.due.hints {
            self.take_hints(now);
        }
        if now.uptime >= self.due.tick {
            self.tick(now);
        }
        if now.uptime >= self.due.refresh {
            self.tailer.refresh(now);
            self.due.early_refresh = self.after(now, REFRESH_PAUSES);
            let usual = now.uptime + self.source.settings.refresh_interval;
            (self.due.refresh, self.has_surveyed) = (usual.max(self.due.early_refresh), true);
        }
        if now.uptime >= self.due.survey && self.tailer.must_survey(now) {
            self.tailer.survey(now);
            (self.due.survey, self.has_surveyed) = (self.after(now, SURVEY_PAUSES), true);
        }
        if self.tailer.must_save() && now.uptime >= self.due.urgent_save
            || self.tailer.has_unsaved() && now.uptime >= self.due.save
        {
            self.save(now);
        }
        let (frames, events) = (&mut self.frames, &self.source.events);
        while let Some(update) = frames.next().now_or_never() {
            frames.take(update, &mut self.tailer);
        }
        if frames.has_room()
            && let Some(chunk) = self
                .tailer
                .next_chunk(now, |path| frames.is_blocked(events, path))
        {
            frames.submit(events, chunk);
        }
        if frames.has_room() && self.tailer.has_turns() {
            return Duration::ZERO;
        }
        let survey = self.tailer.must_survey(now).then_some(self.due.survey);
        let hints = Some(self.due.hints).filter(|&time| time > now.uptime);
        let next = survey
            .into_iter()
            .chain(hints)
            .fold(self.due.tick.min(self.due.refresh), Duration::min);
        next.saturating_sub(self.started.elapsed())
    }

    /// When work that began at `began` and has just ended may be repeated.
    fn after(&self, began: Now, pauses: u32) -> Duration {
        let uptime = self.started.elapsed();
        uptime + ((uptime - began.uptime) * pauses).clamp(HINT_INTERVAL, TICK * pauses)
    }

    fn take_hints(&mut self, now: Now) {
        for path in self.hints.as_mut().map(Hints::take).unwrap_or_default() {
            self.due.hints = now.uptime + HINT_INTERVAL;
            if !self.tailer.hint(&path, now) && self.source.patterns.matches(&path, now.wall) {
                self.due.refresh = self.due.refresh.min(self.due.early_refresh);
            }
        }
    }

    fn tick(&mut self, now: Now) {
        self.due.tick = now.uptime + TICK;
        if let Some(hints) = self
            .hints
            .as_mut()
            .filter(|_| std::mem::take(&mut self.has_surveyed))
        {
            let (mut folders, plain) = (
                self.tailer.folders(),
                self.source.patterns.plain_folders(now.wall),
            );
            folders.extend(plain.iter().map(String::as_str));
            hints.listen_to(folders);
        }
        self.tailer.tick(now);
        let errors = [self.unsaved.clone(), self.source.patterns.unlisted()];
        let status = TailStatus {
            errors: errors.into_iter().flatten().collect(),
            ..self.tailer.status()
        };
        *self.status.lock() = status;
    }

    fn save(&mut self, now: Now) {
        self.due.save = now.uptime + SAVE_INTERVAL;
        self.unsaved = None;
        match self.tailer.save() {
            Ok(ended) => self.router.forget_positions(&ended),
            Err(error) => {
                self.due.urgent_save = now.uptime + TICK;
                let folder = self.source.checkpoint.folder.display();
                let message = format!("no new file is read until {folder} can be written: {error}");
                self.source.unsaved.raise(1, &message);
                self.unsaved = Some(message);
            }
        }
    }

    async fn stop(mut self) {
        let synced = async {
            while self.frames.queued() > 0 {
                let update = self.frames.next().await;
                self.frames.take(update, &mut self.tailer);
            }
        };
        let _ = tokio::time::timeout(STOP_WAIT, synced).await;
        self.save(now(self.started));
        if let Some(path) = &self.source.checkpoint.pos_file
            && let Err(error) = self
                .tailer
                .save_with_pos_file()
                .and_then(|text| write_pos_file(path, &text))
        {
            let pos_file = path.display();
            tracing::warn!(%pos_file, %error, "this file, which only Fluentd would need, is not brought up to date");
        }
        self.tailer.close();
    }
}
