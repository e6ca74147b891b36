//! Text from a pipe that is processed as it arrives.
//!
//! A thread reads the pipe, so that the consumer can detect a delay: a read then fails once with
//! `WouldBlock`, which signals the consumer to process its buffered text.

use std::io::{self, ErrorKind, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

/// The maximum time that received text is buffered before it is processed.
const MAX_LATENCY: Duration = Duration::from_millis(50);
/// The capacity of a pipe on Linux.
const BLOCK_BYTES: usize = 64 << 10;
/// The channel capacity in blocks: about one buffer of the table reader.
const CHANNEL_CAPACITY: usize = 64;

pub struct Pipe {
    receiver: Receiver<io::Result<Vec<u8>>>,
    buffer: Vec<u8>,
    read_offset: usize,
    /// The first pass detects the layout, and its text is retained for the second and last pass.
    pass_count: usize,
    /// The time by which the text delivered since the last `WouldBlock` must be processed.
    deadline: Option<Instant>,
}

impl Pipe {
    pub fn spawn_reader(mut reader: impl Read + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = sync_channel(CHANNEL_CAPACITY);
        std::thread::Builder::new().spawn(move || {
            let mut block = vec![0; BLOCK_BYTES];
            loop {
                let read_result = reader.read(&mut block).map(|byte_count| block[..byte_count].to_vec());
                if read_result.as_ref().is_ok_and(Vec::is_empty) || sender.send(read_result).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self { receiver, buffer: Vec::new(), read_offset: 0, pass_count: 0, deadline: None })
    }

    pub fn start_pass(&mut self) {
        assert!(
            self.pass_count < 2,
            "pass_count of a pipe is {}, expected at most 1 before a pass",
            self.pass_count
        );
        (self.read_offset, self.pass_count) = (0, self.pass_count + 1);
    }

    pub fn read_bytes(&mut self, target: &mut [u8]) -> io::Result<usize> {
        if self.read_offset == self.buffer.len() {
            let timeout = self.deadline.map_or(Duration::MAX, |deadline| deadline - Instant::now());
            let block = match self.receiver.recv_timeout(timeout) {
                Ok(block) => block?,
                Err(RecvTimeoutError::Disconnected) => return Ok(0),
                Err(RecvTimeoutError::Timeout) => {
                    self.deadline = None;
                    return Err(ErrorKind::WouldBlock.into());
                }
            };
            if self.pass_count > 1 {
                self.buffer.clear();
                self.read_offset = 0;
            }
            self.buffer.extend(block);
        }
        self.deadline.get_or_insert_with(|| Instant::now() + MAX_LATENCY);
        let byte_count = (&self.buffer[self.read_offset..]).read(target)?;
        self.read_offset += byte_count;
        Ok(byte_count)
    }
}
