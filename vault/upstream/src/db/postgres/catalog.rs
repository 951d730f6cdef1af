//! PostgreSQL's tables and views, as far as the login may use them. Partitions are left to their parents.

use crate::db::catalog::Catalog;

pub const CATALOG: Catalog = Catalog {
    tables: "SELECT c.oid, n.nspname || '.' || c.relname,
            CASE c.relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table'
                WHEN 'p' THEN 'partitioned table' ELSE 'table' END,
            CASE WHEN c.reltuples >= 0 AND c.relkind <> 'v' THEN c.reltuples::int8 END, pg_catalog.obj_description(c.oid, 'pg_class')
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition AND n.nspname !~ '^(pg_|information_schema$)'
            AND pg_catalog.has_schema_privilege(n.oid, 'USAGE') AND pg_catalog.has_any_column_privilege(c.oid, 'SELECT, INSERT, UPDATE')
        ORDER BY 2",
    columns: "SELECT a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), pg_catalog.concat_ws(' ',
            CASE WHEN a.attnotnull THEN 'NOT NULL' END, CASE WHEN a.attidentity <> '' THEN 'IDENTITY' END,
            CASE WHEN a.attgenerated = '' THEN 'DEFAULT ' ELSE 'GENERATED AS ' END || pg_catalog.pg_get_expr(d.adbin, d.adrelid),
            (SELECT 'ENUM (' || pg_catalog.string_agg(pg_catalog.quote_literal(enumlabel), ', ' ORDER BY enumsortorder) || ')'
                FROM pg_catalog.pg_enum WHERE enumtypid = a.atttypid),
            '-- ' || pg_catalog.col_description(a.attrelid, a.attnum))
        FROM pg_catalog.pg_attribute a LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
        WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped
            AND pg_catalog.has_column_privilege(a.attrelid, a.attnum, 'SELECT, INSERT, UPDATE')
        ORDER BY a.attnum",
    keys: "SELECT conname, CASE WHEN conrelid <> $1 THEN 'from ' || conrelid::pg_catalog.regclass || ': ' ELSE '' END
            || pg_catalog.pg_get_constraintdef(oid)
        FROM pg_catalog.pg_constraint WHERE $1 IN (conrelid, confrelid) AND contype <> 'n' AND conparentid = 0
        ORDER BY conrelid <> $1, contype <> 'p', conname",
    indexes: "SELECT c.relname, pg_catalog.pg_get_indexdef(i.indexrelid) || CASE WHEN i.indisvalid THEN '' ELSE ' (invalid)' END
        FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid WHERE i.indrelid = $1 ORDER BY 1",
};
