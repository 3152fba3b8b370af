//! The pages of the manual, each split into prose and fenced blocks. The end-to-end tests use this file too.

use std::fs;
use std::path::Path;

pub struct Page {
    /// From the root of the checkout.
    pub path: String,
    /// The text outside the blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// As `docs/policy.md:7`.
    pub location: String,
    pub language: String,
    pub text: String,
}

/// The README, and every page in `docs`.
pub fn all(root: &Path) -> Vec<Page> {
    let mut paths = vec!["README.md".to_owned()];
    for entry in fs::read_dir(root.join("docs")).unwrap() {
        let entry = entry.unwrap();
        let path = format!("docs/{}", entry.file_name().display());
        assert!(!entry.path().is_dir(), "the pages in {path} would not be tested");
        paths.push(path);
    }
    paths.retain(|path| path.ends_with(".md"));
    paths.sort();
    paths.iter().map(|path| one(root, path)).collect()
}

pub fn one(root: &Path, path: &str) -> Page {
    let text = fs::read_to_string(root.join(path)).unwrap();
    let mut page = Page { path: path.to_owned(), prose: String::new(), blocks: Vec::new() };
    let mut open: Option<Block> = None;
    for (line, content) in (1..).zip(text.lines()) {
        let location = format!("{path}:{line}");
        let fence = content.strip_prefix("```");
        let has_fence = content.contains("```") || content.contains("~~~");
        assert_eq!(has_fence, fence.is_some(), "{location}: a block that is fenced like this would not be tested");
        match (fence, &mut open) {
            (Some(language), None) => {
                open = Some(Block { location, language: language.to_owned(), text: String::new() });
            }
            (Some(_), Some(_)) => page.blocks.extend(open.take()),
            (None, Some(block)) => block.text += &format!("{content}\n"),
            (None, None) => page.prose += content,
        }
        page.prose.push('\n');
    }
    assert!(open.is_none(), "{path} ends within a block");
    page
}
