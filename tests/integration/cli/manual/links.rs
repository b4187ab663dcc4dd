//! The links between the Markdown files, and the index in the README.

use std::path::PathBuf;

use super::page::{Link, Page};
use crate::rig::{Test, repository};

pub fn tests() -> Vec<Test> {
    tests![[] every_relative_link_leads_somewhere, the_readme_links_to_every_page]
}

fn every_relative_link_leads_somewhere() {
    let pages = Page::all();
    let mut count = 0;
    let mut faults = Vec::new();
    for page in &pages {
        for link in &page.links {
            if link.target.contains("://") {
                continue;
            }
            count += 1;
            if let Err(fault) = follow(link, page, &pages) {
                faults.push(format!("{}: {}: {fault}", link.place, link.target));
            }
        }
    }
    assert!(faults.is_empty(), "broken links:\n{}", faults.join("\n"));
    assert!(count >= 300, "only {count} links were found");
}

fn follow(link: &Link, from: &Page, pages: &[Page]) -> Result<(), &'static str> {
    let (file, anchor) = link.target.split_once('#').unwrap_or((&link.target, ""));
    let path = if file.is_empty() {
        from.path.clone()
    } else {
        resolve(file, from).ok_or("the repository has no such file")?
    };
    if anchor.is_empty() {
        return Ok(());
    }
    let Some(page) = pages.iter().find(|page| page.path == path) else {
        return Err("only a Markdown file has anchors");
    };
    if !page.anchors.iter().any(|other| other == anchor) {
        return Err("that page has no such heading");
    }
    Ok(())
}

/// The path within the repository of a file that a page names, if the file exists.
fn resolve(file: &str, from: &Page) -> Option<PathBuf> {
    let top = repository().canonicalize().unwrap();
    let folder = top.join(from.path.parent().unwrap());
    let path = folder.join(file).canonicalize().ok()?;
    Some(path.strip_prefix(&top).ok()?.to_owned())
}

/// The index is the part of the README below its heading "Manual".
fn the_readme_links_to_every_page() {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let (_, index) = readme.split_once("\n## Manual\n").unwrap();
    let mut pages = Page::all();
    pages.retain(|page| page.path.starts_with("docs"));
    assert!(pages.len() >= 30, "only {} pages were found", pages.len());

    let mut missing = Vec::new();
    for page in pages {
        if !index.contains(&format!("]({})", page.path.display())) {
            missing.push(page.path);
        }
    }
    assert!(missing.is_empty(), "the README's index lacks {missing:?}");
}
