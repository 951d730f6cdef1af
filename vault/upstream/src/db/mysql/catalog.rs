//! The tables and views of the preset's database. The server shows only those that the login may use.

use crate::db::catalog::Catalog;

pub const CATALOG: Catalog = Catalog {
    tables: "SELECT table_name, CONCAT(table_schema, '.', table_name), LOWER(REPLACE(table_type, 'BASE ', '')),
            CAST(table_rows AS CHAR), IF(table_type = 'VIEW', '', table_comment)
        FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 2",
    columns: "SELECT column_name, column_type, CONCAT_WS(' ', IF(is_nullable = 'NO', 'NOT NULL', NULL),
            CONCAT('DEFAULT ', NULLIF(column_default, 'NULL')), NULLIF(extra, ''), CONCAT('-- ', NULLIF(column_comment, '')))
        FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position",
    keys: "SELECT constraint_name, CONCAT(IF(table_name = wanted, '', CONCAT('from ', table_name, ': ')),
            IF(constraint_name = 'PRIMARY', 'PRIMARY KEY', IF(referenced_table_name IS NULL, 'UNIQUE', 'FOREIGN KEY')),
            ' (', GROUP_CONCAT(column_name ORDER BY ordinal_position SEPARATOR ', '), ')',
            COALESCE(CONCAT(' REFERENCES ', referenced_table_name, '(',
                GROUP_CONCAT(referenced_column_name ORDER BY ordinal_position SEPARATOR ', '), ')'), ''))
        FROM information_schema.key_column_usage, (SELECT CAST(? AS BINARY) AS wanted) AS given
        WHERE table_schema = DATABASE() AND (table_name = wanted OR referenced_table_name = wanted)
        GROUP BY table_name, constraint_name, referenced_table_name, wanted
        ORDER BY table_name <> wanted, constraint_name <> 'PRIMARY', constraint_name",
    indexes: "SELECT index_name, CONCAT(IF(non_unique, '', 'UNIQUE '), index_type, ' (', GROUP_CONCAT(
            COALESCE(column_name, '(an expression)'), COALESCE(CONCAT('(', sub_part, ')'), '') ORDER BY seq_in_index SEPARATOR ', '), ')')
        FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = ?
        GROUP BY index_name, non_unique, index_type ORDER BY index_name",
};
