//! What the user asked of a conversion.

pub struct Options<'a> {
    /// The file or URL that the description came from.
    pub source: &'a str,
    pub name: Option<String>,
    pub base_url: Option<String>,
    pub secret: String,
    pub username: Option<String>,
    /// Only operations with one of these methods. Empty means all.
    pub methods: Vec<String>,
    /// Only operations with one of these tags. Empty means all.
    pub tags: Vec<String>,
}
