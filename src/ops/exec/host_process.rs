//! One run of a built-in host: follows its events, and keeps the worker's session for the next round.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    assignment::{Activity, Ending},
    supervise::AgentExit,
};
use crate::{
    Result,
    hosts::{self, HostRunner, Launch, LaunchRequest, Transcript},
    model::{
        agent::{FaultKind, HostSettings},
        event::AgentRole,
        files,
        ids::Digest,
        usage::Usage,
    },
    ops::Context,
    os::disk,
    store::Package,
};

/// An event holds at most a file that the agent writes. A longer line is logged, but not read.
const LONGEST_EVENT: usize = 64 << 20;
/// How much of the start of stderr is kept, to explain a host that could not start.
const STDERR_BYTES: usize = 8 << 10;

/// Where a host is going to run.
pub(super) struct HostSurroundings<'a> {
    pub context: &'a Context,
    pub package: &'a Package,
    pub role: AgentRole,
    pub is_confined: bool,
    pub workspace: &'a Path,
    /// The directories outside the workspace that the agent has to write in.
    pub writable: &'a [&'a Path],
    /// A directory for the host's own files, which lasts as long as the process.
    pub temp_dir: &'a Path,
}

/// What this machine remembers of a worker's session. The host keeps the session itself in the home directory.
#[derive(Serialize, Deserialize)]
struct SavedSession {
    id: String,
    /// The digest of the host's name and the brief. With another of either, the worker starts afresh.
    task: Digest,
    /// What the session's runs have used so far. Some hosts report only the session's total.
    usage: Usage,
}

pub(super) struct HostProcess {
    pub launch: Launch,
    runner: &'static dyn HostRunner,
    temp_dir: PathBuf,
    /// A host's two streams stay apart, so that nothing on stderr can pass for an event.
    stdout: GrowingFile,
    stderr: GrowingFile,
    unfinished_line: Vec<u8>,
    start_of_stderr: Vec<u8>,
    transcript: Transcript,
    last_heard: Instant,
    /// When the host began to retry by itself, if its model has not answered since.
    retrying_since: Option<Instant>,
    /// Where the session is saved. Every reviewer is fresh, so a reviewer's is not.
    session_file: Option<PathBuf>,
    task: Digest,
    resumed: Option<SavedSession>,
}

impl HostProcess {
    pub fn prepare(settings: &HostSettings, surroundings: &HostSurroundings) -> Result<Self> {
        let HostSurroundings { context, package, role, is_confined, workspace, writable, temp_dir } =
            *surroundings;
        let goal = &package.goal;
        let task = Digest::of_json((settings.host, goal.files.get(files::BRIEF)));
        let session_file =
            (role == AgentRole::Worker).then(|| context.store().local().session_file(&goal.run, &goal.id));
        let saved = session_file.as_ref().and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
        let resumed = saved.filter(|saved: &SavedSession| saved.task == task);
        let launch = Launch::new(&LaunchRequest {
            settings,
            is_confined,
            is_reviewer: role == AgentRole::Reviewer,
            resume: resumed.as_ref().map(|session| session.id.as_str()),
            workspace,
            run_dir: disk::parent(&package.dir),
            writable,
            temp_dir,
            own_program: context.options.own_program.as_deref(),
        })?;
        Ok(Self {
            launch,
            runner: hosts::runner_of(settings.host),
            temp_dir: temp_dir.to_owned(),
            stdout: GrowingFile::new()?,
            stderr: GrowingFile::new()?,
            unfinished_line: Vec::new(),
            start_of_stderr: Vec::new(),
            transcript: Transcript::default(),
            last_heard: Instant::now(),
            retrying_since: None,
            session_file,
            task,
            resumed,
        })
    }

    /// The files for the host's stdout and stderr.
    pub fn output_files(&self) -> [&File; 2] {
        [&self.stdout.file, &self.stderr.file]
    }

    /// How long the host has printed nothing, apart from notices that it is trying again.
    pub fn silence(&self) -> Duration {
        self.last_heard.elapsed()
    }

    /// How long the host has been retrying through an outage by itself, if it is doing so.
    pub fn time_retrying(&self) -> Option<Duration> {
        self.retrying_since.map(|since| since.elapsed())
    }

    /// Copies what the host has printed since the last call to `log`, and reads the events in it.
    pub fn read_output(&mut self, log: &mut File, observe: &dyn Fn(Activity)) {
        // If the log cannot be written, the agent should still be watched. Recording it will report the cause.
        let errors = self.stderr.read_new();
        let _ = log.write_all(&errors);
        let room = STDERR_BYTES - self.start_of_stderr.len();
        self.start_of_stderr.extend(errors.iter().take(room));

        let output = self.stdout.read_new();
        for piece in output.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished_line.extend(piece);
            if piece.ends_with(b"\n") || self.unfinished_line.len() > LONGEST_EVENT {
                self.read_line(log, observe);
            }
        }
    }

    fn read_line(&mut self, log: &mut File, observe: &dyn Fn(Activity)) {
        let line = std::mem::take(&mut self.unfinished_line);
        let _ = log.write_all(&line);
        let transcript = &mut self.transcript;
        let had_reached_model = transcript.has_reached_model;
        let earlier_retries = transcript.retry_notices;
        let earlier_action = transcript.latest_action.clone();
        if let Ok(event) = serde_json::from_slice(&line) {
            self.runner.read_event(&event, transcript);
        }

        if transcript.retry_notices == earlier_retries {
            self.last_heard = Instant::now();
        }
        match transcript.reported_fault().filter(|fault| fault.kind == FaultKind::Outage) {
            None => self.retrying_since = None,
            Some(fault) if transcript.retry_notices > earlier_retries && self.retrying_since.is_none() => {
                self.retrying_since = Some(Instant::now());
                observe(Activity::Retrying(fault));
            }
            Some(_) => {}
        }
        if transcript.latest_action != earlier_action {
            observe(Activity::Action(transcript.latest_action.clone().unwrap_or_default()));
        }
        if transcript.has_reached_model && !had_reached_model {
            observe(Activity::ReachedModel);
            // This is in case we are killed. `finish` saves the session again, and reports any error.
            let _ = self.save_session(Usage::default());
        }
    }

    pub fn finish(mut self, exit: &AgentExit, log: &mut File, observe: &dyn Fn(Activity)) -> Result<Ending> {
        self.read_output(log, observe);
        self.read_line(log, observe);
        self.runner.read_ending(exit.status, &self.temp_dir, &mut self.transcript);
        self.launch.undo_rewrites()?;

        let transcript = &self.transcript;
        let reported = transcript.reported_fault();
        let fault = match &exit.ended_for {
            // Codex waits for the network without end, so an outage can look like a stall.
            Some(ours) => reported.filter(|fault| fault.kind.lies_with_provider()).or(Some(ours.clone())),
            None if exit.was_interrupted => None,
            None if exit.status == 0 => reported,
            None => reported
                .or_else(|| transcript.unreported_fault(&String::from_utf8_lossy(&self.start_of_stderr))),
        };
        let has_crashed = match &fault {
            Some(fault) => matches!(fault.kind, FaultKind::Crashed | FaultKind::Stalled),
            None => exit.status != 0 && !exit.was_interrupted,
        };

        let usage = transcript.usage_after(self.earlier_usage());
        // The session itself may be the cause of a crash, for example because it has grown too long.
        let drops_session = has_crashed && self.resumed.is_some();
        match &self.session_file {
            Some(file) if drops_session => disk::remove_file(file)?,
            _ => self.save_session(usage)?,
        }
        let time_retrying = self.time_retrying().unwrap_or_default();
        let Transcript { has_reached_model, answer, refusals, .. } = self.transcript;
        Ok(Ending {
            usage,
            fault,
            refused_by_host: refusals,
            answer: (!answer.trim().is_empty()).then_some(answer),
            time_retrying,
            resume_failed: drops_session && !has_reached_model,
        })
    }

    fn earlier_usage(&self) -> Usage {
        self.resumed.as_ref().map(|session| session.usage).unwrap_or_default()
    }

    /// Saves the session, unless the model has never answered in it. `usage` is that of this run.
    fn save_session(&self, usage: Usage) -> Result<()> {
        let (Some(file), Some(id), true) =
            (&self.session_file, &self.transcript.session, self.transcript.has_reached_model)
        else {
            return Ok(());
        };
        let session =
            SavedSession { id: id.clone(), task: self.task.clone(), usage: self.earlier_usage() + usage };
        disk::save(file, serde_json::json!(session).to_string().as_bytes())
    }
}

/// A nameless file that another process writes. Unlike a pipe, it never blocks the writer, and a process
/// that is left running cannot keep us waiting for its end.
struct GrowingFile {
    file: File,
    bytes_read: u64,
}

impl GrowingFile {
    fn new() -> Result<Self> {
        Ok(Self { file: disk::unnamed_file(b"")?, bytes_read: 0 })
    }

    /// What has been written since the last call. After an error, the next call tries the same bytes again.
    fn read_new(&mut self) -> Vec<u8> {
        let size = self.file.metadata().map_or(0, |file| file.len());
        let mut new = vec![0; size.saturating_sub(self.bytes_read) as usize];
        if self.file.read_exact_at(&mut new, self.bytes_read).is_err() {
            return Vec::new();
        }
        self.bytes_read += new.len() as u64;
        new
    }
}
