//! Says which manifests have a fault that lies in a file which they share.

use std::collections::HashMap;
use std::path::Path;

use odorobo_model::diagnostic::Diagnostic;

/// Adds the manifests' names to each finding that lies in another file, such as a fragment. A
/// finding that several manifests share gets the same text in each, so it need be printed only
/// once.
pub fn name_the_manifests(findings: &mut [(&Path, &mut Vec<Diagnostic>)]) {
    let is_elsewhere = |finding: &Diagnostic, manifest: &Path| {
        let place = finding.place.as_ref();
        place.is_some_and(|place| Path::new(&place.file) != manifest)
    };
    let mut first_and_count: HashMap<String, (&Path, usize)> = HashMap::new();
    for (manifest, own) in findings.iter() {
        for finding in own.iter().filter(|finding| is_elsewhere(finding, manifest)) {
            let (_, count) = first_and_count
                .entry(finding.to_string())
                .or_insert((manifest, 0));
            *count += 1;
        }
    }
    for finding in findings.iter_mut().flat_map(|(_, own)| own.iter_mut()) {
        let manifests = match first_and_count.get(&finding.to_string()) {
            Some((first, 1)) => first.display().to_string(),
            Some((first, count)) => format!("{} and {} more", first.display(), count - 1),
            None => continue,
        };
        finding.message.push_str(&format!(" (for {manifests})"));
    }
}
