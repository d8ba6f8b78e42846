package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/drover-iot/drover/internal/dataplane/route"
	"github.com/drover-iot/drover/internal/dataplane/settings"
)

// ownMark is the comment on received_at in a table whose partitions Drover makes and drops.
const ownMark = "Drover table format 2"

// schemaLock is one advisory lock for all changes to Drover's tables.
const schemaLock = 0x64726f766572

// field is a column that Drover fills.
type field struct {
	name string
	kind route.Type
}

var (
	deviceField     = field{"device_id", route.Text}
	messageIDField  = field{"message_id", route.Text}
	topicField      = field{"topic", route.Text}
	receivedAtField = field{"received_at", route.Timestamptz}
	payloadField    = field{"payload", route.JSONB}
	rawField        = field{"raw", route.Bytea}
	keyField        = field{"dedup_key", route.Bytea}
)

func (f field) String() string { return quoteName(f.name) + " " + f.kind.SQL() }

// contentOf lists the columns without which a route's rows would lose something. A nil route is the default table's.
func contentOf(r *route.Route) (fields []field) {
	switch {
	case r != nil && len(r.Columns) > 0:
		for _, c := range r.Columns {
			fields = append(fields, field{c.Name, c.Type})
		}
		return fields
	case r == nil || r.Format == route.FormatJSON:
		return []field{topicField, payloadField, rawField}
	default:
		return []field{topicField, rawField}
	}
}

// design is what a pipeline wants of one table.
type design struct {
	// name is as the user wrote it.
	name   string
	routes []*route.Route
}

// designsOf puts the default table first. Its first route is nil.
func designsOf(defaultTable string, router *route.Router) []design {
	designs := []design{{defaultTable, []*route.Route{nil}}}
	for _, r := range router.Routes() {
		i := slices.IndexFunc(designs, func(d design) bool { return d.name == r.Table })
		if i < 0 {
			i, designs = len(designs), append(designs, design{name: r.Table})
		}
		designs[i].routes = append(designs[i].routes, r)
	}
	return designs
}

func (d design) content() (fields []field) {
	for _, r := range d.routes {
		for _, f := range contentOf(r) {
			if !hasField(fields, f.name) {
				fields = append(fields, f)
			}
		}
	}
	return fields
}

func hasField(fields []field, name string) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return f.name == name })
}

// create has no unique index, since the ledger does that work. The default partition takes any row that has no other.
func (d design) create() string {
	t, content := parseTable(d.name), d.content()
	columns := []string{`device_id text COLLATE "C" NOT NULL`}
	if !hasField(content, messageIDField.name) {
		columns = append(columns, `message_id text`)
	}
	rest := content
	if content[0] == topicField {
		columns, rest = append(columns, `topic text`), content[1:]
	}
	columns = append(columns, `received_at timestamptz NOT NULL`)
	for _, f := range rest {
		columns = append(columns, f.String())
	}
	columns = append(columns, `stored_at timestamptz NOT NULL DEFAULT now()`)
	if d.routes[0] == nil {
		columns = append(columns, `dedup_key bytea`)
	}
	columns = append(columns, `stored_xid bigint NOT NULL DEFAULT pg_current_xact_id()::text::bigint`)
	return fmt.Sprintf(`
		CREATE TABLE %[1]s (
			%[2]s
		) PARTITION BY RANGE (received_at);%[3]s
		COMMENT ON COLUMN %[1]s.received_at IS '%[4]s';
		CREATE INDEX ON %[1]s (device_id, received_at);
		CREATE INDEX ON %[1]s USING brin (stored_at, stored_xid);
		EXECUTE 'CREATE TABLE ' || %[5]s || %[6]s`,
		t, strings.Join(columns, ",\n\t\t\t"), preferLZ4(t, content), ownMark, t.defaultPartition().freeName(), quoteText(fmt.Sprintf(" PARTITION OF %s DEFAULT", t)))
}

// preferLZ4 is PL/pgSQL. Servers before version 14 lack the syntax, and later ones may be built without the method.
func preferLZ4(t table, fields []field) string {
	var changes []string
	for _, f := range fields {
		if f.kind == route.JSONB || f.kind == route.Bytea || f.kind == route.Text {
			changes = append(changes, "ALTER "+quoteName(f.name)+" SET COMPRESSION lz4")
		}
	}
	if len(changes) == 0 {
		return ""
	}
	return fmt.Sprintf(`
		BEGIN
			EXECUTE %s;
		EXCEPTION WHEN syntax_error OR feature_not_supported THEN NULL;
		END;`, quoteText(fmt.Sprintf("ALTER TABLE %s %s", t, strings.Join(changes, ", "))))
}

// addColumns looks first, since ALTER TABLE locks out inserts, and refuses a view, even when it has nothing to add.
func addColumns(t table, fields []field) string {
	names, additions := make([]string, len(fields)), make([]string, len(fields))
	for i, f := range fields {
		names[i], additions[i] = quoteText(f.name), "ADD COLUMN IF NOT EXISTS "+f.String()
	}
	lacksSome := fmt.Sprintf("NOT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = %s::regclass) @> ARRAY[%s]", quoteText(t.String()), strings.Join(names, ", "))
	return onlyIf(lacksSome, fmt.Sprintf("\n\t\tALTER TABLE %s\n\t\t\t%s", t, strings.Join(additions, ",\n\t\t\t")))
}

// sideTable is one of Drover's own. Its statement has %[1]s for the name.
type sideTable struct {
	table     table
	statement string
}

func (s sideTable) create() string { return unlessExists(s.table, fmt.Sprintf(s.statement, s.table)) }

// essentials are the tables beside the default one without which no message can be stored.
func essentials(home table) []sideTable {
	return []sideTable{
		{home.ledger(), createLedger(home)}, {home.shelves(), createShelves}, {home.ranges(), createRanges},
		{home.rejected(), createRejected}, {home.unreadable(), createUnreadable}, {home.losses(), createLosses},
	}
}

func unlessExists(t table, statements string) string {
	return onlyIf(fmt.Sprintf("to_regclass(%s) IS NULL", quoteText(t.String())), statements)
}

func onlyIf(condition, statements string) string {
	return fmt.Sprintf("DO $$ BEGIN\n\tIF %s THEN%s;\n\tEND IF;\nEND $$;\n", condition, statements)
}

// DDL returns the SQL that makes all that a pipeline's workers would. It can be run again after routes have changed.
func DDL(defaultTable string, routes []settings.Route) (string, error) {
	router, err := route.Compile(routes)
	if err != nil {
		return "", err
	}
	var statements []string
	for _, d := range designsOf(defaultTable, router) {
		t := parseTable(d.name)
		statements = append(statements, unlessExists(t, d.create()), addColumns(t, d.content()), sideTable{t.pipelines(), createPipelines}.create())
	}
	home := parseTable(defaultTable)
	for _, side := range slices.Concat(essentials(home), []sideTable{{home.pace(), createPace}}, recordTables(home)) {
		statements = append(statements, side.create())
	}
	return strings.Join(statements, "\n"), nil
}

// createMissing takes no lock, and needs no privilege, if the tables exist.
func createMissing(ctx context.Context, pool *pgxpool.Pool, tables ...sideTable) error {
	names := make([]string, len(tables))
	for i, side := range tables {
		names[i] = side.table.String()
	}
	var missing []string
	if err := pool.QueryRow(ctx, `SELECT ARRAY(SELECT name FROM unnest($1::text[]) name WHERE to_regclass(name) IS NULL)`, names).Scan(&missing); err != nil {
		return err
	}
	for _, side := range tables {
		if !slices.Contains(missing, side.table.String()) {
			continue
		}
		if err := changeSchema(ctx, pool, side.create()); err != nil {
			return fmt.Errorf("create the table %s, as drover render -o sql prints it: %w", side.table, err)
		}
	}
	return nil
}

// changeSchema runs statements in a transaction that one worker has at a time.
func changeSchema(ctx context.Context, pool *pgxpool.Pool, statements string) error {
	return whileChangingSchema(ctx, pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, statements)
		return err
	})
}

func whileChangingSchema(ctx context.Context, pool *pgxpool.Pool, f func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, pool, readCommitted, func(tx pgx.Tx) error {
		// Whoever waits for a table's lock holds up all who come after, so the wait is short. A change need
		// not wait for a standby, with its locks held: the rows that depend on it come after it in the log.
		// Opening a table, unlike taking the lock, makes to_regclass see what the last holder created.
		_, err := tx.Exec(ctx, fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d); SELECT FROM pg_class LIMIT 0;
			SET LOCAL lock_timeout = '500ms'; SET LOCAL synchronous_commit = local`, schemaLock))
		if err != nil {
			return err
		}
		return f(tx)
	})
}
