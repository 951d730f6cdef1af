//! What can be told from a statement's words.

pub mod mysql;
pub mod postgres;
pub mod redis;
pub mod verb;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_outside_ascii_stays_whole() {
        let template = r"SELECT 'é$2', E'\🔑$3', $1 AS größe -- ü $4";
        assert_eq!(postgres::highest_placeholder(template), 1);
        assert_eq!(postgres::with_expressions(template, &["'ß'".to_owned()]), template.replace("$1", "('ß')"));
        assert_eq!(mysql::count_placeholders(r"SELECT '\é?', `🔑?`, ? AS größe"), 1);
        assert!(mysql::looks_stateless("SELECT 'é@', größe"));
        assert_eq!(redis::words("SET clé 'à 🔑'").collect::<Vec<_>>(), ["SET", "clé", "à 🔑"]);
    }
}
