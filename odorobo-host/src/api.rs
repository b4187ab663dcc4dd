//! A client for the VMM's HTTP API. Each request has its own connection, and is bounded in size and
//! time.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::Duration;

use odorobo_model::config::{Disk, Nic, VmConfig, VmInfo};
use odorobo_model::release::Release;
use rustix::process::Pid;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::deadline::Deadline;
use crate::stream::{Stream, connect_now};

const MAX_HEADERS: usize = 64 << 10;
const MAX_BODY: usize = 16 << 20;

const NOT_FOUND: u16 = 404;
/// From v54 on, the status of a request that does not suit the VM's state. Before, that is 500.
const WRONG_STATE: u16 = 409;
/// The status of a request for vCPUs while the guest has yet to give up some.
const TOO_MANY_REQUESTS: u16 = 429;

/// Why a request to the VMM failed.
#[derive(Debug)]
pub enum ApiError {
    /// Nothing listens: the VMM is starting, or has ended.
    Down,
    /// The VMM answered with an error.
    Refused {
        /// The HTTP status.
        status: u16,
        /// The VMM's own words.
        reason: String,
    },
    /// The VMM's answer to `vm.info` is JSON, but does not describe a VM.
    Incomplete,
    /// The connection failed, or the answer could not be read.
    Broken(io::Error),
}

impl ApiError {
    /// Whether the VMM has taken the request, and has not answered by the deadline.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Broken(error) if error.kind() == ErrorKind::TimedOut)
    }

    /// Whether the VMM is still waiting for the guest to give up vCPUs.
    pub fn awaits_vcpu_removal(&self) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == TOO_MANY_REQUESTS)
    }

    /// Whether the VMM says that the request does not suit the VM's state, as it does from v54 on.
    pub fn is_wrong_state(&self) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == WRONG_STATE)
    }
}

impl Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Down => f.write_str("the VMM's API is not up"),
            Self::Refused { reason, .. } => f.write_str(reason),
            Self::Incomplete => f.write_str("the VMM's answer has no state or no configuration"),
            Self::Broken(error) => write!(f, "the VMM's API failed: {error}"),
        }
    }
}

impl std::error::Error for ApiError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Broken(error) => Some(error),
            _ => None,
        }
    }
}

impl From<io::Error> for ApiError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound
            | ErrorKind::ConnectionRefused
            | ErrorKind::ConnectionReset
            | ErrorKind::BrokenPipe
            | ErrorKind::UnexpectedEof => Self::Down,
            _ => Self::Broken(error),
        }
    }
}

/// A request that has no body and no answer. It displays as the name of its endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Boots a VM that is created or shut down.
    Boot,
    /// Resets the guest without telling it.
    Reset,
    /// Stops the guest's vCPUs and devices.
    Pause,
    /// Lets a paused guest run on.
    Resume,
    /// Presses the power button, which the guest may ignore.
    PressPowerButton,
    /// Ends the VMM.
    EndVmm,
}

impl Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boot => "vm.boot",
            Self::Reset => "vm.reboot",
            Self::Pause => "vm.pause",
            Self::Resume => "vm.resume",
            Self::PressPowerButton => "vm.power-button",
            Self::EndVmm => "vmm.shutdown",
        })
    }
}

/// How many requests a guest has made of its disks at this boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiskRequests {
    /// Those that read.
    pub reads: u64,
    /// Those that write.
    pub writes: u64,
}

/// What a guest has done with one device at this boot. A disk has the first four, and a NIC the
/// others.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[expect(missing_docs, reason = "the VMM's names say it")]
pub struct Counters {
    pub read_bytes: Option<u64>,
    pub write_bytes: Option<u64>,
    pub read_ops: Option<u64>,
    pub write_ops: Option<u64>,
    pub rx_bytes: Option<u64>,
    pub tx_bytes: Option<u64>,
    pub rx_frames: Option<u64>,
    pub tx_frames: Option<u64>,
}

/// The answer to `vmm.ping`.
#[derive(Deserialize)]
struct Ping {
    /// What `--version` prints. Unlike `version`, it does not name a release that is still to come.
    build_version: String,
}

/// One VMM's API.
#[derive(Clone, Copy)]
pub struct Api<'a> {
    /// Where the VMM listens.
    pub socket: &'a Path,
    /// When to give up waiting for it.
    pub deadline: Deadline,
}

impl Api<'_> {
    /// Asks for the VM's state and configuration. Returns `None` if the VMM has no VM yet.
    pub fn info(self) -> Result<Option<VmInfo>, ApiError> {
        let body = match self.request("GET", "vm.info", "") {
            Ok(body) => body,
            // The only state in which this request is wrong is that of having no VM.
            Err(ApiError::Refused { status, reason })
                if matches!(status, NOT_FOUND | WRONG_STATE) || reason.contains("not created") =>
            {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let json = serde_json::from_slice(&body).map_err(|error| ApiError::Broken(error.into()))?;
        let info = VmInfo::from_json(&json).ok_or(ApiError::Incomplete)?;
        Ok(Some(info))
    }

    /// Asks the VMM which release it is. Returns `None` if it does not tell.
    pub fn release(self) -> Option<Release> {
        let body = self.request("GET", "vmm.ping", "").ok()?;
        let ping: Ping = serde_json::from_slice(&body).ok()?;
        Release::from_version(&ping.build_version)
    }

    /// The id of the process that listens on the API's socket. It need not answer for this.
    pub fn pid(self) -> Option<Pid> {
        let stream = connect_now(self.socket).ok()?;
        Some(rustix::net::sockopt::socket_peercred(stream).ok()?.pid)
    }

    /// The counters of the VM's disks and NICs, by their ids.
    pub fn counters(self) -> Result<BTreeMap<String, Counters>, ApiError> {
        let body = self.request("GET", "vm.counters", "")?;
        serde_json::from_slice(&body).map_err(|error| ApiError::Broken(error.into()))
    }

    /// Adds up the counters of the VM's disks. Returns `None` if it has no disk.
    pub fn disk_requests(self) -> Result<Option<DiskRequests>, ApiError> {
        let mut total: Option<DiskRequests> = None;
        for device in self.counters()?.values() {
            if let (Some(reads), Some(writes)) = (device.read_ops, device.write_ops) {
                let total = total.get_or_insert_default();
                total.reads = total.reads.saturating_add(reads);
                total.writes = total.writes.saturating_add(writes);
            }
        }
        Ok(total)
    }

    /// Creates the VM, without booting it.
    pub fn create(self, config: &VmConfig) -> Result<(), ApiError> {
        self.put("vm.create", &config.to_json().json)
    }

    /// Plugs a disk into the VM.
    pub fn add_disk(self, disk: Disk) -> Result<(), ApiError> {
        let config = VmConfig {
            disks: vec![disk],
            ..VmConfig::default()
        };
        self.put("vm.add-disk", &config.to_json().json["disks"][0])
    }

    /// Plugs a NIC into the VM.
    pub fn add_nic(self, nic: Nic) -> Result<(), ApiError> {
        let config = VmConfig {
            nics: vec![nic],
            ..VmConfig::default()
        };
        self.put("vm.add-net", &config.to_json().json["net"][0])
    }

    /// Asks the guest to eject a device. The VMM refuses to ask twice.
    pub fn remove_device(self, id: &str) -> Result<(), ApiError> {
        self.put("vm.remove-device", &json!({"id": id}))
    }

    /// Asks the guest to have this many vCPUs.
    pub fn resize_vcpus(self, count: u32) -> Result<(), ApiError> {
        self.put("vm.resize", &json!({"desired_vcpus": count}))
    }

    /// Asks the guest to have this much memory. The VMM refuses to ask for the same twice.
    pub fn resize_memory(self, bytes: u64) -> Result<(), ApiError> {
        self.put("vm.resize", &json!({"desired_ram": bytes}))
    }

    /// Sets a disk's size. The VMM truncates a raw file that is larger than this.
    pub(crate) fn resize_disk(self, id: &str, bytes: u64) -> Result<(), ApiError> {
        self.put("vm.resize-disk", &json!({"id": id, "desired_size": bytes}))
    }

    /// Writes a paused guest's memory and devices into a folder that exists.
    pub fn save_memory(self, folder: &Path) -> Result<(), ApiError> {
        let url = format!("file://{}", folder.display());
        self.put("vm.snapshot", &json!({"destination_url": url}))
    }

    /// Begins to send the guest to a Unix socket. The answer says nothing of the outcome.
    ///
    /// The VMM pauses the guest once it expects the rest of the memory to take no longer than `downtime`.
    pub fn send_migration(self, socket: &Path, downtime: Duration) -> Result<(), ApiError> {
        let body = json!({
            "destination_url": format!("unix:{}", socket.display()),
            "downtime_ms": u32::try_from(downtime.as_millis()).unwrap_or(u32::MAX).max(1),
            // By default the VMM gives up after an hour, and a large guest may need longer.
            "timeout_s": u32::MAX,
        });
        self.put("vm.send-migration", &body)
    }

    /// Listens on a Unix socket, and answers once a guest has arrived through it or has failed to.
    pub fn receive_migration(self, socket: &Path) -> Result<(), ApiError> {
        let url = format!("unix:{}", socket.display());
        self.put("vm.receive-migration", &json!({"receiver_url": url}))
    }

    /// Has the VMM do something.
    pub fn send(self, action: Action) -> Result<(), ApiError> {
        self.request("PUT", &action.to_string(), "")?;
        Ok(())
    }

    fn put(self, endpoint: &str, body: &Value) -> Result<(), ApiError> {
        self.request("PUT", endpoint, &body.to_string())?;
        Ok(())
    }

    fn request(self, method: &str, endpoint: &str, body: &str) -> Result<Vec<u8>, ApiError> {
        let mut request = format!("{method} /api/v1/{endpoint} HTTP/1.1\r\nHost: localhost\r\n");
        if !body.is_empty() {
            request.push_str(&format!("Content-Length: {}\r\n", body.len()));
        }
        request.push_str("\r\n");
        request.push_str(body);

        let mut stream = Stream::connect(self.socket, self.deadline)?;
        stream.write_all(request.as_bytes())?;
        let (status, body) = read_reply(stream)?;
        if (200..300).contains(&status) {
            return Ok(body);
        }
        // The VMM gives an error as the list of its causes.
        let reason = match serde_json::from_slice::<Vec<String>>(&body) {
            Ok(causes) => causes.join(": "),
            Err(_) => String::from_utf8_lossy(&body).into_owned(),
        };
        Err(ApiError::Refused { status, reason })
    }
}

/// Reads a reply's status and body.
pub fn read_reply(mut stream: impl Read) -> io::Result<(u16, Vec<u8>)> {
    let mut received = Vec::new();
    let mut buffer = [0; 4096];
    loop {
        let count = stream.read(&mut buffer)?;
        if count == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        received.extend_from_slice(&buffer[..count]);

        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut reply = httparse::Response::new(&mut headers);
        if let httparse::Status::Complete(body_start) =
            reply.parse(&received).map_err(io::Error::other)?
        {
            let mut body = vec![0; body_length(reply.headers)?];
            received[body_start..].chain(stream).read_exact(&mut body)?;
            return Ok((reply.code.unwrap_or_default(), body));
        }
        if received.len() > MAX_HEADERS {
            return Err(io::Error::other("the reply's headers are too long"));
        }
    }
}

fn body_length(headers: &[httparse::Header<'_>]) -> io::Result<usize> {
    let Some(header) = headers
        .iter()
        .find(|header| header.name.eq_ignore_ascii_case("content-length"))
    else {
        return Ok(0);
    };
    match String::from_utf8_lossy(header.value).trim().parse() {
        Ok(length) if length <= MAX_BODY => Ok(length),
        _ => Err(io::Error::other("the reply is too long")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_may_be_split_anywhere() {
        let reply = "HTTP/1.1 200 \r\nContent-Length: 6\r\n\r\n\"🦀\"".as_bytes();
        for cut in 1..reply.len() {
            assert_eq!(
                read_reply(reply[..cut].chain(&reply[cut..])).unwrap(),
                (200, "\"🦀\"".into())
            );
            assert_eq!(
                read_reply(&reply[..cut]).unwrap_err().kind(),
                ErrorKind::UnexpectedEof
            );
        }
    }

    #[test]
    fn a_reply_is_bounded() {
        let huge = read_reply(&b"HTTP/1.1 200 \r\nContent-Length: 99999999999\r\n\r\n"[..]);
        assert_eq!(huge.unwrap_err().to_string(), "the reply is too long");
        let endless = read_reply(b"HTTP/1.1 200 \r\nX: ".chain(io::repeat(b'x')));
        assert_eq!(
            endless.unwrap_err().to_string(),
            "the reply's headers are too long"
        );
    }
}
