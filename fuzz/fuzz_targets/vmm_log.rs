//! Any bytes as the VMM's log, and as the events that it writes.
#![no_main]

use odorobo_fuzz::{InPieces, assert_survives_json};
use odorobo_model::history::{Event, Evidence, ProcessEnd, VmmLine};
use odorobo_model::migration::reported_downtime;

/// An exit's detail is one short sentence, and at most 500 characters of the VMM's own words.
const MAX_DETAIL_CHARACTERS: usize = 600;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let events: Vec<Event> = Event::all_in(bytes).collect();
    assert_eq!(Event::all_in(InPieces(bytes)).collect::<Vec<_>>(), events);
    assert_survives_json(&events);

    let log = String::from_utf8_lossy(bytes);
    reported_downtime(&log);
    for line in log.lines() {
        assert!(line.contains(VmmLine::parse(line).message));
    }
    let ends = [
        None,
        Some(ProcessEnd::Code(0)),
        Some(ProcessEnd::Code(1)),
        Some(ProcessEnd::Signal("SIGSYS".into())),
    ];
    for end in ends {
        let mut evidence = Evidence::default();
        for line in log.lines() {
            evidence.add_line(line);
        }
        let exit = evidence.conclude(end.as_ref(), None);
        assert!((1..=MAX_DETAIL_CHARACTERS).contains(&exit.detail.chars().count()));
        assert_survives_json(&exit);
    }
});
