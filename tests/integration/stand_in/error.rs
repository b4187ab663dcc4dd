//! The stand-in's errors, which are printed or sent to a client of its API.

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An error of the API that has another HTTP status than 500.
#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    pub reason: String,
}

/// Fails a request with this HTTP status.
pub fn refuse<T>(status: u16, reason: &str) -> Result<T> {
    let reason = reason.to_owned();
    Err(Refusal { status, reason }.into())
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Refusal {}
