//! Saving files to the backup, and reading them from it.

use restante_engine::{
    backup::{self, OpenBackup, Sealed},
    history::FileId,
    wire::MediaRef,
};

use super::{again_if_overtaken, is_lasting};
use crate::{Error, ErrorCode, Result, client::Core};

/// A file in the backup, and the version that listed it.
pub(crate) struct SavedFile(u64, Sealed);

impl Core {
    /// Each chunk is a write of its own, so a large file resumes, and holds up no other write.
    pub(crate) async fn save_files(&self) -> Result<()> {
        loop {
            match again_if_overtaken(|| self.save_files_until_due()).await {
                Ok(false) => self.save_backup(false).await.map(drop)?,
                Err(error) if !is_lasting(&error) => return Err(error),
                outcome => {
                    outcome
                        .inspect_err(|error| tracing::warn!("files are left for later: {error}"))
                        .ok();
                    return self.store.write_unsynced(backup::finish_files);
                }
            }
        }
    }

    /// Returns false if it has stopped for a run that has come due.
    async fn save_files_until_due(&self) -> Result<bool> {
        let _lock = self.lock_backup().await?;
        let files = self.store.read(backup::files_to_save)?;
        if files.is_empty() {
            return Ok(true);
        }
        let mut open = self.open_backup(false).await?;
        self.merge_backup(&mut open, false, |_, _, _| Ok(())).await?;
        // The next run repairs it.
        if open.problem.is_some() {
            return Ok(true);
        }
        for id in files {
            if !self.save_file(&mut open, id).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn save_file(&self, open: &mut OpenBackup, id: FileId) -> Result<bool> {
        while let Some((file, index)) = self.store.write_unsynced(|tx| open.next_chunk(tx, id))? {
            if self.store.read(backup::is_run_due)? {
                return Ok(false);
            }
            let data = match self.cached_or_sent_chunk(&file, index).await {
                Ok(data) => data,
                Err(error) => {
                    tracing::warn!("a file is not in the backup: {error}");
                    // Its sender's relay may be back tomorrow.
                    if error.is_final() {
                        self.store.write_unsynced(|tx| backup::give_up_file(tx, id))?;
                    }
                    return Ok(true);
                }
            };
            if let Some(change) = self.store.write_unsynced(|tx| open.add_chunk(tx, &file, data))? {
                self.commit_change(open, change).await?;
            }
        }
        Ok(true)
    }

    pub(crate) async fn find_saved_file(&self, media: &MediaRef) -> Result<Option<SavedFile>> {
        if !self.store.read(backup::wants_backup)? {
            return Ok(None);
        }
        let manifest = again_if_overtaken(|| self.peek_at_manifest()).await?;
        Ok(manifest.and_then(|(version, it)| Some(SavedFile(version, it.file(media)?.clone()))))
    }

    pub(crate) async fn saved_chunk(
        &self,
        SavedFile(version, content): &SavedFile,
        index: u64,
    ) -> Result<Vec<u8>> {
        self.read_chunk(*version, content, index as usize).await?.ok_or_else(|| {
            let message =
                format!("chunk {index} of the backup's copy of the file is missing or changed");
            Error::refused(ErrorCode::BackupDamaged, message)
        })
    }
}
