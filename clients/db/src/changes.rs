//! The log of changes to the history, for whoever keeps a copy or a view of it.

use restante_protocol::Time;

use crate::{Result, Row, Tx};

impl Tx<'_> {
    /// Notes that a message was added, changed or deleted. Only its last change is kept.
    pub fn log_change(&self, message: Row) -> Result<()> {
        // Tied to the time, so that a store restored from an old copy repeats no revision.
        let revision = (self.last_revision()? + 1).max(first_revision_at(self.now));
        self.execute("INSERT OR REPLACE INTO changes VALUES (?, ?)", (message, revision)).map(drop)
    }

    pub fn last_revision(&self) -> Result<u64> {
        Ok(self.value("SELECT max(revision) FROM changes", [])?.unwrap_or(0))
    }

    /// The next `limit` changes after `revision`, each with its own. A message that is no longer
    /// in the history has been deleted.
    pub fn changes_after(&self, revision: u64, limit: usize) -> Result<Vec<(u64, Row)>> {
        let sql = "SELECT revision, message FROM changes WHERE revision > ? ORDER BY revision";
        self.select(sql, [revision], limit, |row| Ok(Some((row.get(0)?, row.get(1)?))))
    }

    /// Notes a change to something else that a view shows, such as a name.
    pub fn log_view_change(&self) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO meta VALUES ('view', random() & 0x7fffffffffffffff)",
            [],
        )
        .map(drop)
    }

    /// It is another after each [`Self::log_view_change`].
    pub fn view_version(&self) -> Result<u64> {
        Ok(self.value("SELECT max(value) FROM meta WHERE name = 'view'", [])?.unwrap_or(0))
    }

    /// Spares those that the backup has yet to hear of.
    pub fn forget_deletions_before(&self, time: Time) -> Result<()> {
        let sql = "DELETE FROM changes WHERE revision < ? AND message NOT IN (SELECT row FROM messages) \
                   AND message NOT IN (SELECT message FROM backup)";
        self.execute(sql, [first_revision_at(time)]).map(drop)
    }
}

fn first_revision_at(time: Time) -> u64 {
    time.millis() * 1000
}
