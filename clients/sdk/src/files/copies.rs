//! The client's own copies of files: of those that it has to send, so that the caller may delete
//! theirs, and of those in its cache.
//!
//! A copy is the encrypted chunks as they travel, one file each, in `files/` of the home.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use restante_db::Rng;
use restante_engine::history::{self, Source, Upload};
use restante_protocol::{Bytes, Problem, limits};

use crate::{
    Error, ErrorCode, Result,
    client::Core,
    platform::{FileSource, Platform},
    store::COPIES,
};

/// A file that has been opened, and the upload that its copy is for.
pub(crate) struct PendingCopy {
    platform: Arc<dyn Platform>,
    source: Box<dyn FileSource>,
    file_name: String,
    name: Bytes<16>,
    folder: PathBuf,
    pub(super) upload: Upload,
}

impl PendingCopy {
    /// Encrypts the chunks that have yet to be uploaded. After a failure nothing is left of them.
    pub(crate) fn write(mut self) -> Result<Self> {
        let cipher = self.upload.media.cipher();
        let written = (self.upload.next..cipher.layout().chunks()).try_for_each(|index| {
            let sealed = cipher.seal(
                index,
                self.source.read(cipher.span(index))?,
                &mut Rng(&*self.platform),
            )?;
            self.platform.write_file(&self.folder.join(index.to_string()), &sealed)
        });
        if written.is_err() {
            self.platform.remove(&self.folder).ok();
        }
        written.map(|()| self)
    }

    pub(crate) fn attachment(&self) -> (String, Upload) {
        (self.file_name.clone(), self.upload.clone())
    }
}

impl Core {
    pub(crate) fn begin_copy(&self, path: &Path) -> Result<PendingCopy> {
        let source = self.platform.open_source(path)?;
        Problem::at_most("bytes in the file", source.size(), limits::FILE_BYTES)?;
        let (name, upload) = self.store.write_unsynced(|tx| {
            let name = history::begin_copy(tx)?;
            Ok((name, Upload::new(tx, Source::Copy(name), source.size())))
        })?;
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(PendingCopy {
            platform: Arc::clone(&self.platform),
            source,
            file_name,
            name,
            folder: self.copy_folder(name),
            upload,
        })
    }

    /// Copies the rest of a file that a store of format 1 knew by its path alone.
    pub(super) fn copy_named_file(
        &self,
        upload: &Upload,
        path: &str,
        version: (u64, Option<std::time::SystemTime>),
    ) -> Result<PendingCopy> {
        let changed = || {
            Error::invalid(
                ErrorCode::FileChanged,
                format!("{path} has changed or gone since it was queued"),
            )
        };
        let mut copy = self
            .begin_copy(Path::new(path))
            .map_err(|error| if error.is_final() { changed() } else { error })?;
        if (copy.source.size(), copy.source.modified()) != version {
            return Err(changed());
        }
        copy.upload = Upload { source: Source::Copy(copy.name), ..upload.clone() };
        Ok(copy)
    }

    /// Deletes a copy that no message has taken up. Its record would see to that a day later.
    pub(crate) fn discard(&self, copy: Option<&PendingCopy>) {
        if let Some(copy) = copy {
            self.delete_copy(copy.name).ok();
        }
    }

    /// Frees the room at once, without waiting for the next run of the jobs.
    pub(crate) fn delete_unwanted_copies(&self) -> Result<()> {
        self.store
            .read(history::unwanted_copies)?
            .into_iter()
            .try_for_each(|name| self.delete_copy(name))
    }

    pub(crate) fn delete_copy(&self, name: Bytes<16>) -> Result<()> {
        self.platform.remove(&self.copy_folder(name))?;
        self.store.write_unsynced(|tx| history::forget_copy(tx, name))
    }

    pub(super) fn copy_folder(&self, name: Bytes<16>) -> PathBuf {
        // Hex, for file systems that ignore case.
        self.store.home.join(COPIES).join(format!("{:032x}", u128::from_be_bytes(name.0)))
    }
}
