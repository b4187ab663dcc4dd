//! A mock of a guest's agent that notes each request to freeze or thaw the guest's file systems.

use std::io::Write;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::cli::mock;
use crate::rig::Host;

/// It takes the place of the vsock socket of the VM `vm`, and serves until it is dropped.
pub struct FreezingAgent {
    requests: Arc<Mutex<Vec<String>>>,
    _peer: mock::Peer,
}

impl FreezingAgent {
    /// An agent that reports success for each freeze and thaw.
    pub fn willing(host: &Host) -> Self {
        Self::replying(host, json!({"return": 2}))
    }

    /// An agent that answers each freeze and thaw with the error `not allowed`.
    pub fn refusing(host: &Host) -> Self {
        Self::replying(host, json!({"error": {"desc": "not allowed"}}))
    }

    fn replying(host: &Host, reply: Value) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&requests);
        let peer = mock::serve(&host.socket("vm", "vsock"), move |client| {
            let noted = Arc::clone(&noted);
            let reply = reply.clone();
            // Each client gets a thread, because the connection that has frozen the guest stays
            // open while another thaws it.
            std::thread::spawn(move || {
                mock::be_agent(&client, |request, mut client| {
                    let name = request["execute"].as_str().unwrap();
                    let Some(verb) = name.strip_prefix("guest-fsfreeze-") else {
                        return writeln!(client, "{}", json!({"return": {}}));
                    };
                    noted.lock().unwrap().push(verb.to_owned());
                    writeln!(client, "{reply}")
                })
            });
            Ok(())
        });
        Self {
            requests,
            _peer: peer,
        }
    }

    /// The requests so far, such as `freeze thaw`.
    pub fn requests(&self) -> String {
        self.requests.lock().unwrap().join(" ")
    }
}
