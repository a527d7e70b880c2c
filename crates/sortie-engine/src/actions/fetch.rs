//! `fetch`: brings a file to `dest/HOST/`.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use serde_json::json;
use sha2::{Digest, Sha256};
use sortie_actions::fetch::arguments::Arguments;
use tempfile::NamedTempFile;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::answer::{COMMON, failure};
use super::files::{Asked, Content, Found, Kind, functions, locate, word};
use super::remedy::unchanged;
use crate::event::Failure;
use crate::executor::{Halt, Task};

const SEND: &str = include_str!("fetch.sh");
/// How far past twice its size a file may grow on the way. A host that never stops must not fill our disk.
const GROWTH: u64 = 64 << 20;

pub(super) async fn perform(task: &mut Task, fetch: Arguments) -> Result<(), Halt> {
    let (src, dest) = (fetch.src.text, fetch.dest.0);
    let inner = inner_path(&task.execution.hosts.name(task.place.host), &src);
    let path = dest.join(&inner);
    if let Some(link) = inner
        .ancestors()
        .filter(|part| part.file_name().is_some())
        .map(|part| dest.join(part))
        .find(|part| part.is_symlink())
    {
        return Err(Failure::action(format!(
            "{} is a link, which could lead out of `dest`",
            link.display()
        ))
        .into());
    }
    let ours = fs::metadata(&path)
        .ok()
        .filter(|meta| meta.is_file())
        .map(|meta| Content::of_file(task, path.clone(), &meta));

    let size = ours.as_ref().map(|ours| ours.size().to_string()).unwrap_or_default();
    let calls = format!("{}follow\ndescribe\ninspect '{size}' '' -1", locate(&src)?);
    let found = Found::by(task, &Asked::default(), &calls).await?;
    let theirs = found
        .meta
        .ok_or_else(|| Failure::action(format!("{} does not exist", found.path.display())))?;
    found.expect(Kind::File)?;
    task.result.value = Some(Box::new(json!({"path": path.to_string_lossy()})));
    if let Some(ours) = ours.filter(|_| found.answer.has("digest"))
        && ours.digest().await? == found.answer.text("digest")
    {
        return Ok(());
    }

    task.change(format!("fetch {src} to {}", path.display())).await?;
    let script = format!("{COMMON}{}{SEND}send {} {}", functions(), word(&found.path), theirs.size);
    let mode = if found.is_private() { 0o600 } else { 0o644 };
    let room = theirs.size.saturating_mul(2).saturating_add(GROWTH);
    let saved = save(task, &script, &path, mode, room).await;
    if saved.is_err() {
        unchanged(task);
        task.result.value = None;
    }
    saved
}

/// `HOST/etc/hosts` for `/etc/hosts`. No name and no path leads out of it.
fn inner_path(host: &str, src: &str) -> PathBuf {
    let mut host = host.replace('%', "%25").replace('/', "%2F");
    if matches!(host.as_str(), "." | "..") {
        host = host.replace('.', "%2E");
    }
    let mut path = PathBuf::new();
    for component in Path::new(src.strip_prefix("~/").unwrap_or(src)).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => _ = path.pop(),
            Component::RootDir | Component::CurDir | Component::Prefix(_) => {}
        }
    }
    Path::new(&host).join(path)
}

async fn save(
    task: &mut Task,
    script: &str,
    path: &Path,
    mode: u32,
    room: u64,
) -> Result<(), Halt> {
    let unwritable =
        |error: io::Error| Failure::action(format!("can't write {}: {error}", path.display()));
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(unwritable)?;
    let mut cuts = task.cuts();
    loop {
        let (file, temporary) =
            NamedTempFile::with_prefix_in(".sortie-", folder).map_err(unwritable)?.into_parts();
        let mut sink = Hashing { file: file.into(), hasher: Sha256::new(), room };
        let outcome = match task.download(&task.script(script.to_owned()), &mut sink).await? {
            Ok(outcome) => outcome,
            Err(error) => {
                task.get_over(&mut cuts, error).await?;
                continue;
            }
        };
        task.ensure_exited(&outcome)?;
        let (said, digest) = (outcome.stderr.text(), hex::encode(sink.hasher.finalize()));
        if outcome.exit.code() != Some(0) || said != digest {
            let reason = said
                .split_once('\n')
                .map_or("what arrived is not what was sent", |(first, _)| first);
            return Err(failure(task, format!("could not fetch the file: {reason}")).into());
        }
        // The journal is about to say that it is here, and a later step may remove the original.
        sink.file.flush().await.map_err(unwritable)?;
        sink.file.sync_all().await.map_err(unwritable)?;
        fs::set_permissions(&temporary, Permissions::from_mode(mode)).map_err(unwritable)?;
        temporary.persist(path).map_err(|failed| unwritable(failed.error))?;
        // Its name, too. Not every filesystem can sync a folder.
        if let Ok(folder) = tokio::fs::File::open(folder).await {
            _ = folder.sync_all().await;
        }
        return Ok(());
    }
}

struct Hashing {
    file: tokio::fs::File,
    hasher: Sha256,
    /// How many more bytes it takes.
    room: u64,
}

impl AsyncWrite for Hashing {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if bytes.len() as u64 > self.room {
            return Poll::Ready(Err(io::Error::other(
                "the host sent far more than the file's size",
            )));
        }
        let written = ready!(Pin::new(&mut self.file).poll_write(context, bytes))?;
        self.hasher.update(&bytes[..written]);
        self.room -= written as u64;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.file).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.file).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_or_path_leads_out() {
        for (host, src, inner) in [
            ("web", "/etc/hosts", "web/etc/hosts"),
            ("web", "~/a/../../../b", "web/b"),
            ("..", "../x", "%2E%2E/x"),
            ("/etc/../a", "//x", "%2Fetc%2F..%2Fa/x"),
        ] {
            assert_eq!(inner_path(host, src), Path::new(inner));
        }
    }
}
