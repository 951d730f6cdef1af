//! The statements with which an engine describes its tables. All but the first take a table's id as their one value.

pub struct Catalog {
    /// Id, name with its schema, kind, estimated rows, comment.
    pub tables: &'static str,
    /// Name, type, and the rest of its definition.
    pub columns: &'static str,
    /// Name and definition, also of other tables' keys that refer to the table.
    pub keys: &'static str,
    /// Name and definition.
    pub indexes: &'static str,
}
