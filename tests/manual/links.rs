//! Links within the checkout.

use std::path::Path;

use crate::pages::{self, Page};
use crate::{captures, root};

/// The anchors that GitHub gives the page's headings.
fn anchors(page: &Page) -> Vec<String> {
    let is_kept = |sign: &char| sign.is_alphanumeric() || "-_ ".contains(*sign);
    let anchor =
        |heading: &String| heading.to_lowercase().chars().filter(is_kept).collect::<String>().replace(' ', "-");
    captures(r"(?m)^#+ (.*)$", &page.prose).iter().map(anchor).collect()
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let from = Path::new(&page.path);
    let target = if file.is_empty() { from.to_owned() } else { from.with_file_name(file) };
    if !root().join(&target).exists() {
        return false;
    }
    anchor.is_empty() || anchors(&pages::one(root(), target.to_str().unwrap())).iter().any(|known| known == anchor)
}

fn relative_links(page: &Page) -> Vec<String> {
    let mut links = captures(r"\]\(([^)]*)\)", &page.prose);
    links.extend(captures(r"(?m)^\[[^\]]+\]: (\S+)", &page.prose));
    links.retain(|link| !link.contains("://"));
    links
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut dead = Vec::new();
    for page in pages::all(root()) {
        let links = relative_links(&page).into_iter().filter(|link| !resolves(&page, link));
        dead.extend(links.map(|link| format!("{}: {link}", page.path)));
    }
    assert!(dead.is_empty(), "these links lead nowhere: {dead:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let linked = relative_links(&pages::one(root(), "README.md"));
    for page in pages::all(root()).iter().filter(|page| page.path != "README.md") {
        assert!(linked.contains(&page.path), "the README has no link to {}", page.path);
    }
}
