//! Makes a change that moves files, and tries again after a lost connection or a conflict with another writer.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::OptionFuture;
use serde_json::json;
use sortie_actions::{Change, Download, FileChanges, Probe, UploadFailure, UploadScript};
use sortie_journal::event::Failure;
use sortie_remote::{CommandResult, SessionError};
use tokio::io::AsyncReadExt;
use tokio::time::Instant;

use super::ActionRunner;
use crate::connections::last_error_line;
use crate::executor::Halt;
use crate::executor::look_ahead::LookAhead;
use crate::executor::transfer::{self, Transfer};

/// How often a file may turn out to have changed between the probe and the write.
const MAX_CONFLICTS: u64 = 50;
/// A lane takes a request of up to 32 KiB in one round trip, and the script needs some of that.
const LONGEST_IN_ONE_PIECE: u64 = 20 << 10;

impl ActionRunner<'_> {
    /// `probe` is sent again before each new try.
    pub(super) async fn upload(
        &mut self,
        mut changes: Box<FileChanges>,
        probe: &Probe,
    ) -> Result<(), Halt> {
        let mut transfer = Transfer::new(&self.task.host);
        let (mut abandoned, mut conflicts) = (Vec::new(), 0);
        // A try may change the host before it is cut. The task has then changed it, whatever follows.
        let mut has_changed = false;
        while !changes.is_empty() {
            let script = UploadScript::new(&changes);
            if !has_changed {
                self.announce(&changes, &script).await?;
            }
            let result = match self.try_upload(&script, &abandoned).await? {
                Ok(result) if result.exit.code() == Some(0) => return Ok(()),
                Ok(result) => result,
                Err(error) => {
                    if !has_changed && !matches!(error, SessionError::Lost(_)) {
                        self.mark_unchanged();
                    }
                    transfer.retry_after_disconnect(&self.task.host, error).await?;
                    abandoned.extend(script.stages);
                    let left = self.file_changes(probe).await?;
                    has_changed |= !left.is_same_as(&changes);
                    changes = left;
                    continue;
                }
            };
            let failure = UploadFailure::parse(&result.stdout.text());
            if !has_changed
                && (failure != UploadFailure::AfterCommit
                    || self.file_changes(probe).await.is_ok_and(|left| left.is_same_as(&changes)))
            {
                self.mark_unchanged();
            }
            if failure != UploadFailure::Outdated {
                self.task.take_output(&result)?;
                self.task.result.stdout.clear();
                return Err(self.explain(failure, &changes, &script, &result).into());
            }
            conflicts += 1;
            if conflicts == MAX_CONFLICTS {
                let message = format!("something else keeps changing {}", changes.root.display());
                return Err(Failure::action(message).into());
            }
            let pause = tokio::time::sleep(Duration::from_millis(fastrand::u64(..conflicts * 20)));
            self.task.host.bounded("something else kept changing the file", pause).await?;
            changes = self.file_changes(probe).await?;
        }
        Ok(())
    }

    /// A small upload goes in one piece, with the probes that follow it, so that it takes one round trip in all.
    async fn try_upload(
        &mut self,
        script: &UploadScript<'_>,
        abandoned: &[PathBuf],
    ) -> Result<Result<CommandResult, SessionError>, Halt> {
        let (disturbance, mut input) = (self.disturb(), script.input());
        let (host, length) = (&self.task.host, input.length);
        let handle = host.execution.connections.session_handle(host.on).await?;
        let is_small = length <= LONGEST_IN_ONE_PIECE && script.is_simple();
        let lane = is_small.then(|| handle.session.lane(host.settings.sudo.as_deref()));
        let lane = match OptionFuture::from(lane).await.transpose() {
            Ok(lane) => lane,
            Err(error) => return Ok(Err(error.into())),
        };
        // Without a spool, nothing could stop a request that arrives after its connection was given up.
        let Some(mut lane) = lane.filter(|lane| lane.spool().is_some()) else {
            let request = host.script(script.text(abandoned, None));
            return transfer::upload(host, &request, input, length).await;
        };
        let mut bytes = vec![0; length as usize];
        if let Err(error) = input.read_exact(&mut bytes).await {
            return Ok(Err(SessionError::Failed(format!("could not read the data: {error}"))));
        }
        let check = self.action.edits_file().then(|| self.action.check_probe(None)).flatten();
        let ahead = LookAhead::new(self.task, Some(&disturbance), check).await;
        let request = host.subshell(script.text(abandoned, Some(&bytes)));
        let next = ahead.as_ref().map(|ahead| &ahead.request);
        let result = lane.run_before(&request, next, host.control.clone()).await;
        if let Some(ahead) = ahead {
            let ended = Instant::now();
            ahead.receive(self.task, &mut lane).await;
            self.task.host.excuse_time_since(ended);
        }
        Ok(result.map_err(SessionError::from))
    }

    /// Journals what is about to change. A dry run ends here.
    async fn announce(
        &mut self,
        changes: &FileChanges,
        script: &UploadScript<'_>,
    ) -> Result<(), Halt> {
        self.task.result.diff = changes.diff().map(Into::into);
        if self.task.is_dry_run() {
            // Later steps will not find these modes on the host, and must still hide private diffs.
            self.files.pending_modes.add(changes.modes());
        }
        self.task.change(changes.summary()).await?;
        if let Some(path) = script.backup() {
            self.task.result.value = Some(Box::new(json!({"backup": path.to_string_lossy()})));
        }
        Ok(())
    }

    /// Compares again, and returns the changes to files that are left.
    async fn file_changes(&mut self, probe: &Probe) -> Result<Box<FileChanges>, Halt> {
        match self.compare(probe).await? {
            (_, Some(Change::Files(changes))) => Ok(changes),
            _ => Ok(Box::default()),
        }
    }

    fn explain(
        &self,
        failure: UploadFailure,
        changes: &FileChanges,
        script: &UploadScript<'_>,
        result: &CommandResult,
    ) -> Failure {
        if let UploadFailure::Rejected(path) = failure {
            let reason = script.with_real_paths(&last_error_line(result));
            return Failure::action(format!(
                "{} rejected the new {path}: {reason}",
                changes.validator()
            ));
        }
        // The first error is the cause of the later ones.
        let stderr = result.stderr.text();
        let first = stderr.lines().next().map(|line| script.with_real_paths(line));
        let reason = first.unwrap_or_else(|| last_error_line(result));
        self.host_failure(format!("could not change {}: {reason}", changes.root.display()))
    }

    pub(super) async fn download(&mut self, download: &Download) -> Result<(), Halt> {
        self.task.change(download.summary.clone()).await?;
        self.receive(download).await.inspect_err(|_| self.mark_unchanged())
    }

    async fn receive(&self, download: &Download) -> Result<(), Halt> {
        let host = &self.task.host;
        let (mut transfer, request) = (Transfer::new(host), host.script(download.script()));
        let (sink, result) = loop {
            let mut sink = download.open()?;
            match transfer::download(host, &request, &mut sink).await? {
                Ok(result) => break (sink, result),
                Err(error) => transfer.retry_after_disconnect(host, error).await?,
            }
        };
        host.ensure_exited(&result)?;
        let stderr = result.stderr.text();
        if result.exit.code() != Some(0) || stderr != sink.digest() {
            let reason = stderr
                .split_once('\n')
                .map_or("what arrived is not what was sent", |(first, _)| first);
            return Err(self.host_failure(format!("could not fetch the file: {reason}")).into());
        }
        Ok(download.save(sink).await?)
    }
}
