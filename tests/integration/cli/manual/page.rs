//! Reads the repository's Markdown files, and finds their code blocks, links and anchors.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::rig::repository;

pub struct Page {
    /// The path within the repository.
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    pub links: Vec<Link>,
    pub anchors: Vec<String>,
}

/// A fenced code block.
pub struct Block {
    /// The page and the line, for messages.
    pub place: String,
    pub language: String,
    /// The file that the block shows, if its first line is `# FILE: NAME`.
    pub file: Option<String>,
    /// The content, without that first line.
    pub text: String,
}

pub struct Link {
    /// The page and the line, for messages.
    pub place: String,
    pub target: String,
}

impl Page {
    /// Every Markdown file of the repository.
    pub fn all() -> Vec<Self> {
        let mut pages = Vec::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for entry in repository().join(&folder).read_dir().unwrap() {
                let entry = entry.unwrap();
                let name = entry.file_name().to_string_lossy().into_owned();
                if name == "target" || name.starts_with('.') {
                    continue;
                }
                if entry.file_type().unwrap().is_dir() {
                    folders.push(folder.join(name));
                } else if name.ends_with(".md") {
                    pages.push(Self::read(folder.join(name)));
                }
            }
        }
        pages.sort_by(|a, b| a.path.cmp(&b.path));
        assert!(pages.len() >= 30, "only {} pages were found", pages.len());
        pages
    }

    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let source = fs::read_to_string(repository().join(path)).unwrap();
        let place_at = |offset: usize| {
            let line = source[..offset].matches('\n').count() + 1;
            format!("{}:{line}", path.display())
        };
        let mut page = Self {
            path: path.to_owned(),
            blocks: Vec::new(),
            links: Vec::new(),
            anchors: Vec::new(),
        };

        // This collects the text since the start of the latest heading or code block.
        let mut text = String::new();
        let mut language = String::new();
        for (event, range) in Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Text(part) | Event::Code(part) => text.push_str(&part),
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(info) => info.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::End(TagEnd::CodeBlock) => {
                    let block = Block::new(place_at(range.start), &language, &text);
                    page.blocks.push(block);
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(Link {
                        place: place_at(range.start),
                        target: dest_url.into_string(),
                    });
                }
                _ => {}
            }
        }
        page
    }

    /// Adds the anchor that GitHub gives a heading. A repeated heading gets a number.
    fn add_anchor(&mut self, heading: &str) {
        let mut plain = heading.to_lowercase().replace(' ', "-");
        plain.retain(|character| character.is_alphanumeric() || "-_".contains(character));
        let mut anchor = plain.clone();
        let mut repeats = 0;
        while self.anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{plain}-{repeats}");
        }
        self.anchors.push(anchor);
    }
}

impl Block {
    fn new(place: String, language: &str, content: &str) -> Self {
        let mut block = Self {
            place,
            language: language.to_owned(),
            file: None,
            text: content.to_owned(),
        };
        if let Some(rest) = content.strip_prefix("# FILE: ")
            && let Some((file, text)) = rest.split_once('\n')
        {
            block.file = Some(file.to_owned());
            block.text = text.to_owned();
        }
        block
    }
}
