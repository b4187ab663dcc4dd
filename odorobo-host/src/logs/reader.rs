//! Reads a log from its oldest byte to its newest, while it is being written.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;

use super::bounded::Log;
use crate::files;

/// Reads a log. A read returns 0 bytes at the log's present end, and a later read goes on from
/// there.
pub struct LogReader {
    log: Log,
    /// The file that is being read, once the log has one.
    file: Option<File>,
}

impl Log {
    /// A reader at the oldest byte that is kept. A log that does not exist reads as empty.
    pub fn reader(&self) -> LogReader {
        LogReader {
            log: self.clone(),
            file: None,
        }
    }
}

impl Read for LogReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let count @ 1.. = self.read_this_file(buffer)? {
                return Ok(count);
            }
            let Some(next) = self.next_file()? else {
                return Ok(0);
            };
            // The writer may have appended to this file just before it began the next.
            if let count @ 1.. = self.read_this_file(buffer)? {
                return Ok(count);
            }
            self.file = Some(next);
        }
    }
}

impl LogReader {
    /// Tells the reader that its log's files have been renamed to those of `log`. It keeps its
    /// position.
    pub fn follow_to(&mut self, log: Log) {
        self.log = log;
    }

    fn read_this_file(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(file) = &mut self.file else {
            return Ok(0);
        };
        // The VMM empties a console's file at each boot.
        if file.metadata()?.len() < file.stream_position()? {
            file.rewind()?;
        }
        file.read(buffer)
    }

    /// The oldest file that is newer than the one which is being read.
    fn next_file(&self) -> io::Result<Option<File>> {
        // The newer file is opened first. If a writer renames it in between, we then open the same
        // file twice, which is harmless. In the other order we would miss a file.
        let newer = files::if_present(File::open(&self.log.path))?;
        let older = files::if_present(File::open(self.log.older()))?;
        if self.is_reading(newer.as_ref())? {
            return Ok(None);
        }
        if older.is_none() || self.is_reading(older.as_ref())? {
            return Ok(newer);
        }
        Ok(older)
    }

    fn is_reading(&self, other: Option<&File>) -> io::Result<bool> {
        let (Some(own), Some(other)) = (&self.file, other) else {
            return Ok(false);
        };
        Ok(own.metadata()?.ino() == other.metadata()?.ino())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    fn log_in(folder: &Path) -> Log {
        Log {
            path: folder.join("log"),
            file_limit: 4,
        }
    }

    fn rest_of(reader: &mut LogReader) -> String {
        io::read_to_string(reader).unwrap()
    }

    #[test]
    fn a_log_keeps_its_last_two_files() {
        let folder = tempfile::tempdir().unwrap();
        let log = log_in(folder.path());
        let mut writer = log.writer().unwrap();
        for text in ["ab", "cd", "efg", "hi", "j"] {
            writer.append(text.as_bytes()).unwrap();
        }
        assert_eq!(rest_of(&mut log.reader()), "efghij");
        assert_eq!(log.tail(4).unwrap(), b"ghij");

        writer.append(b"0123456789").unwrap();
        assert_eq!(rest_of(&mut log.reader()), "hij6789");
    }

    #[test]
    fn a_reader_follows_the_writer_from_file_to_file() {
        let folder = tempfile::tempdir().unwrap();
        let log = log_in(folder.path());
        let mut reader = log.reader();
        assert_eq!(rest_of(&mut reader), "");

        let mut writer = log.writer().unwrap();
        for pieces in [&["a"][..], &["bc", "de"], &["f", "ghij", "klmn"], &[]] {
            for piece in pieces {
                writer.append(piece.as_bytes()).unwrap();
            }
            assert_eq!(rest_of(&mut reader), pieces.concat());
        }
    }

    #[test]
    fn a_file_that_is_emptied_is_read_from_its_start() {
        let folder = tempfile::tempdir().unwrap();
        let log = Log::plain(folder.path().join("log"));
        let mut reader = log.reader();
        for text in ["first boot", "second"] {
            fs::write(&log.path, text).unwrap();
            assert_eq!(rest_of(&mut reader), text);
        }
    }
}
