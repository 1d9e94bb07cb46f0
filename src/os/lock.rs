//! Locks on files, and the warning that a long wait for one produces.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io,
    path::Path,
    process::Stdio,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use super::disk::parent;
use crate::{Result, error::IoContext};

/// How long a wait lasts before the user is told about it.
const WARN_AFTER: Duration = Duration::from_secs(2);

/// An exclusive lock on a file or a directory, held until this is dropped.
///
/// The operating system releases the lock when its process ends, so a killed command blocks no one.
pub struct Lock(File);

impl Lock {
    /// Takes the lock at `path`, and blocks for as long as someone else holds it.
    ///
    /// `holder` says who that would be, such as "another command on goal api". It appears in the
    /// warning about a long wait.
    pub fn wait(path: &Path, holder: &str) -> Result<Self> {
        let file = open_lock_file(path)?;
        if try_lock(&file, path)? {
            log_taken(path, Duration::ZERO);
        } else {
            let started = Instant::now();
            lock_and_warn_if_slow(&file, path, holder).with_path(path)?;
            log_taken(path, started.elapsed());
        }
        Ok(Self(file))
    }

    /// Takes the lock at `path`, or returns `None` at once if someone else holds it.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        let file = open_lock_file(path)?;
        if !try_lock(&file, path)? {
            return Ok(None);
        }
        log_taken(path, Duration::ZERO);
        Ok(Some(Self(file)))
    }

    /// Returns the locked file for use as a child's output stream. The child then holds the lock
    /// too, until it ends.
    pub fn share(&self) -> Result<Stdio> {
        Ok(self.0.try_clone().with_path("a lock")?.into())
    }
}

/// Opens the file at `path`, and creates it and its parent directories if they are missing.
fn open_lock_file(path: &Path) -> Result<File> {
    let open_for_writing = || OpenOptions::new().write(true).create(true).truncate(false).open(path);
    if let Ok(file) = open_for_writing() {
        return Ok(file);
    }
    let write_error = match fs::create_dir_all(parent(path)).and_then(|()| open_for_writing()) {
        Ok(file) => return Ok(file),
        Err(error) => error,
    };
    // A read-only handle can be locked too. That is all that a directory allows, and it lets a
    // confined command, which cannot write here, wait for a writer.
    File::open(path).map_err(|_| write_error).with_path(path)
}

/// Locks `file` if nobody else has, and returns whether it did.
fn try_lock(file: &File, path: &Path) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).with_path(path),
    }
}

/// Blocks in the kernel until `file` is locked. That call has no timeout, so a second thread
/// watches the clock.
fn lock_and_warn_if_slow(file: &File, path: &Path, holder: &str) -> io::Result<()> {
    // A new thread would not see a subscriber that was installed for this thread alone.
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    let (still_waiting, wait_ended) = mpsc::channel::<()>();
    let timer = move || {
        if wait_ended.recv_timeout(WARN_AFTER) == Err(RecvTimeoutError::Timeout) {
            let what = format!("{holder} ({})", path.display());
            tracing::dispatcher::with_default(&subscriber, || warn_waiting_for(&what));
        }
    };
    thread::scope(|scope| {
        // If the system has no thread to spare, we lose the warning but still get the lock.
        let _ = thread::Builder::new().spawn_scoped(scope, timer);
        let locked = file.lock();
        drop(still_waiting);
        locked
    })
}

/// Logs that the lock at `path` is now ours. [`Lock`] does so itself; this is for other kinds of lock.
pub fn log_taken(path: &Path, waited: Duration) {
    tracing::debug!(
        target: "work_package::lock",
        path = %path.display(),
        waited_ms = waited.as_millis(),
        "took a lock"
    );
}

fn warn_waiting_for(what: &str) {
    tracing::warn!(target: "work_package::wait", "waiting for {what}");
}

/// Gives a polling loop the warning that [`Lock::wait`] prints after two seconds.
pub struct SlowWait {
    what: String,
    started: Instant,
    has_warned: bool,
}

impl SlowWait {
    /// Starts the clock. `what` completes the message "waiting for …".
    pub fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), started: Instant::now(), has_warned: false }
    }

    /// Call this on each turn of the loop. It warns once, when two seconds have passed since `new`.
    pub fn tick(&mut self) {
        if !self.has_warned && self.started.elapsed() >= WARN_AFTER {
            self.has_warned = true;
            warn_waiting_for(&self.what);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fmt;

    use tracing::{
        Dispatch, Event, Level, Metadata, Subscriber, dispatcher::with_default, field::Field, span,
    };

    use super::*;

    /// Sends the text of each warning about a wait to a channel.
    struct WarningSender(mpsc::Sender<String>);

    impl Subscriber for WarningSender {
        fn enabled(&self, metadata: &Metadata) -> bool {
            metadata.target() == "work_package::wait" && *metadata.level() == Level::WARN
        }

        fn event(&self, event: &Event) {
            event.record(&mut |_: &Field, value: &dyn fmt::Debug| self.0.send(format!("{value:?}")).unwrap());
        }

        fn new_span(&self, _: &span::Attributes) -> span::Id {
            span::Id::from_u64(1)
        }

        fn record(&self, _: &span::Id, _: &span::Record) {}
        fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
        fn enter(&self, _: &span::Id) {}
        fn exit(&self, _: &span::Id) {}
    }

    fn capture_warnings() -> (Dispatch, mpsc::Receiver<String>) {
        let (sender, receiver) = mpsc::channel();
        (Dispatch::new(WarningSender(sender)), receiver)
    }

    #[test]
    fn a_long_wait_for_a_lock_warns_once_while_it_lasts() {
        let (subscriber, warnings) = capture_warnings();
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("goal.api");
        let take = || with_default(&subscriber, || Lock::wait(&path, "another command on goal api").unwrap());

        thread::scope(|scope| {
            let first = take();
            let started = Instant::now();
            let second = scope.spawn(take);

            let warning = warnings.recv_timeout(Duration::from_secs(60)).unwrap();
            assert_eq!(warning, format!("waiting for another command on goal api ({})", path.display()));
            assert!(started.elapsed() >= WARN_AFTER);
            assert!(!second.is_finished());

            drop(first);
            let _second = second.join().unwrap();
            assert!(Lock::try_acquire(&path).unwrap().is_none());
        });
        assert_eq!(warnings.try_iter().count(), 0);
    }

    #[test]
    fn a_polling_loop_warns_once_after_two_seconds() {
        let (subscriber, warnings) = capture_warnings();
        with_default(&subscriber, || {
            let mut wait = SlowWait::new("a free test checkout");
            wait.tick();
            assert_eq!(warnings.try_iter().count(), 0);

            wait.started -= WARN_AFTER;
            wait.tick();
            wait.tick();
        });
        assert_eq!(warnings.try_iter().collect::<Vec<_>>(), ["waiting for a free test checkout"]);
    }
}
