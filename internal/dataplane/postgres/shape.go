package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// shape is what the catalog says of a table that takes rows.
type shape struct {
	OID          uint32 `json:"oid"`
	Schema, Name string
	Columns      map[string]columnType
	// Signature changes with anything that changes how a row must be sent.
	Signature string
	// NeedsInsert is set for a view, and for a table with rules or row security. COPY serves none of them.
	NeedsInsert bool
	// KeyIndex names the unique index on dedup_key, which the first release's tables have.
	KeyIndex string
	// Marked says that Drover made the table, and Owned that this role may change it.
	Marked, Owned        bool
	MayInsert, MaySelect bool
}

// columnType is a column's type or, for a domain, the type under it.
type columnType struct {
	// Base is the name in pg_type, or "enum".
	Base     string
	Modifier int
	// Shown is for people.
	Shown     string
	Generated bool
}

func (s *shape) table() table { return table{s.Schema, s.Name} }

func (s *shape) has(column string) bool {
	_, found := s.Columns[column]
	return found
}

// signatureOfC describes the pg_class row c.
const signatureOfC = `concat(c.oid, c.relrowsecurity, c.relhasrules,
	ARRAY(SELECT (attname, atttypid, atttypmod) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum))`

const describeTables = `
	SELECT (SELECT json_build_object(
		'oid', c.oid::bigint, 'schema', nspname, 'name', relname, 'signature', ` + signatureOfC + `,
		'columns', (SELECT json_object_agg(attname, json_build_object(
				'base', CASE base.typtype WHEN 'e' THEN 'enum' ELSE base.typname END, 'modifier', greatest(atttypmod, own.typtypmod),
				'shown', format_type(atttypid, atttypmod), 'generated', attgenerated <> '' OR attidentity = 'a'))
			FROM pg_attribute JOIN pg_type own ON own.oid = atttypid JOIN pg_type base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
			WHERE attrelid = c.oid AND attnum > 0),
		'needsInsert', relrowsecurity OR relhasrules,
		'keyIndex', (SELECT i.relname FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
			WHERE indrelid = c.oid AND indisunique AND indnkeyatts = 1 AND attname = 'dedup_key' AND atttypid = 'bytea'::regtype ORDER BY indexrelid LIMIT 1),
		'marked', relkind = 'p' AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'received_at' AND col_description(c.oid, attnum) = '` + ownMark + `'),
		'owned', pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'CREATE'),
		'mayInsert', has_any_column_privilege(c.oid, 'INSERT'), 'maySelect', has_table_privilege(c.oid, 'SELECT'))
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1))`

// describe returns nil for a table that does not exist.
func describe(ctx context.Context, pool *pgxpool.Pool, t table) (s *shape, err error) {
	err = pool.QueryRow(ctx, describeTables, t.String()).Scan(&s)
	return s, err
}

var errTableChanged = errors.New("a table changed while rows were written to it")

// requireUnchanged must come after the rows, whose lock keeps the table as it is. Binary values carry no
// type, so a column that had gone from bigint to double precision would take them, and mean something else.
func requireUnchanged(ctx context.Context, tx *transaction, shapes ...*shape) error {
	for _, s := range shapes {
		tx.pending.Queue(`SELECT (SELECT `+signatureOfC+` FROM pg_class c WHERE c.oid = to_regclass($1)) IS NOT DISTINCT FROM $2`,
			s.table().String(), s.Signature).QueryRow(func(row pgx.Row) error {
			var same bool
			if err := row.Scan(&same); err != nil || same {
				return err
			}
			return fmt.Errorf("%w: %s", errTableChanged, s.table())
		})
	}
	return tx.flush(ctx)
}
