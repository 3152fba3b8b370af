//! A short hash of text, for names and for noticing edits.

const DIGEST_BYTES: usize = 5;

/// Ten hexadecimal digits. Clusters store them, so they must be the same in every release.
pub fn digest(text: &str) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    let bytes = &hash.as_ref()[..DIGEST_BYTES];
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
