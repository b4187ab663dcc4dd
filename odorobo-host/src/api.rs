//! A client for the VMM's HTTP API: one request a connection, bounded in size and time.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use serde_json::Value;

use crate::stream::{Deadline, Stream};

const MAX_REPLY: usize = 16 << 20;

#[derive(Debug)]
pub enum ApiError {
    /// Nothing listens: the VMM is starting, or has ended.
    Down,
    /// The VMM answered with an error, and these are its words.
    Refused {
        status: u16,
        reason: String,
    },
    Broken(io::Error),
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Down => f.write_str("the VMM's API is not up"),
            Self::Refused { reason, .. } => f.write_str(reason),
            Self::Broken(error) => write!(f, "the VMM's API failed: {error}"),
        }
    }
}

impl std::error::Error for ApiError {}

impl From<io::Error> for ApiError {
    fn from(error: io::Error) -> Self {
        use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
        match error.kind() {
            NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof => {
                Self::Down
            }
            _ => Self::Broken(error),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub socket: &'a Path,
    pub deadline: Deadline,
}

impl Api<'_> {
    /// `vm.info`; none if the VMM has no VM yet.
    pub fn info(self) -> Result<Option<Value>, ApiError> {
        match self.request("GET", "vm.info", "") {
            Ok(body) => Ok(Some(
                serde_json::from_slice(&body).map_err(|error| ApiError::Broken(error.into()))?,
            )),
            Err(ApiError::Refused { status, reason })
                if status == 404 || reason.contains("not created") =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub fn put(self, endpoint: &str, body: Option<&Value>) -> Result<(), ApiError> {
        self.request(
            "PUT",
            endpoint,
            &body.map(Value::to_string).unwrap_or_default(),
        )
        .map(drop)
    }

    fn request(self, method: &str, endpoint: &str, body: &str) -> Result<Vec<u8>, ApiError> {
        let mut stream = Stream::connect(self.socket, self.deadline)?;
        let length = if body.is_empty() {
            String::new()
        } else {
            format!("Content-Length: {}\r\n", body.len())
        };
        stream.write_all(
            format!(
                "{method} /api/v1/{endpoint} HTTP/1.1\r\nHost: localhost\r\n{length}\r\n{body}"
            )
            .as_bytes(),
        )?;
        let (status, body) = read_reply(stream)?;
        if (200..300).contains(&status) {
            return Ok(body);
        }
        let reason = serde_json::from_slice::<Vec<String>>(&body).map(|causes| causes.join(": "));
        Err(ApiError::Refused {
            status,
            reason: reason.unwrap_or_else(|_| String::from_utf8_lossy(&body).into_owned()),
        })
    }
}

fn read_reply(mut stream: impl Read) -> io::Result<(u16, Vec<u8>)> {
    let (mut bytes, mut buffer) = (Vec::new(), [0; 4096]);
    loop {
        match stream.read(&mut buffer)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => bytes.extend_from_slice(&buffer[..count]),
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut reply = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = reply.parse(&bytes).map_err(io::Error::other)?
        else {
            if bytes.len() > 1 << 16 {
                return Err(io::Error::other("the reply's headers are too long"));
            }
            continue;
        };
        let length = reply
            .headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length = length.map_or(Some(0), |header| {
            str::from_utf8(header.value).ok()?.trim().parse().ok()
        });
        let length = length
            .filter(|length| *length <= MAX_REPLY)
            .ok_or_else(|| io::Error::other("the reply is too long"))?;
        let (status, mut body) = (reply.code.unwrap_or_default(), vec![0; length]);
        (&bytes[start..]).chain(stream).read_exact(&mut body)?;
        return Ok((status, body));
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
