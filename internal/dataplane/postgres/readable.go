package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/drover-iot/drover/internal/dataplane/route"
	"github.com/drover-iot/drover/internal/dataplane/settings"
)

// readable is a table as the CLI sees it.
type readable struct {
	*shape
	// label is empty for the default table.
	label string
	// typed are the routes' columns.
	typed []field
}

// holds reports whether a column of that name is there, with Drover's own content.
func (r readable) holds(f field) bool {
	return !hasField(r.typed, f.name) && encoderFor(f.kind, r.Columns[f.name]) != nil
}

// readableTables changes nothing, and leaves out a route's table that does not exist yet or cannot be read.
func readableTables(ctx context.Context, pool *pgxpool.Pool, target settings.DatabaseTarget) (tables []readable, err error) {
	router, err := route.Compile(target.Routes)
	if err != nil {
		return nil, err
	}
	for i, design := range designsOf(target.Table, router) {
		s, err := describe(ctx, pool, parseTable(design.name))
		switch {
		case err != nil:
			return nil, err
		case i == 0 && s == nil:
			return nil, fmt.Errorf("the table %s does not exist; the workers create it when they start", design.name)
		case i == 0:
			tables = append(tables, readable{shape: s})
		case s != nil && s.MaySelect && requireBasics(s) == nil && !slices.ContainsFunc(tables, func(t readable) bool { return t.OID == s.OID }):
			t := readable{shape: s, label: design.name}
			if len(design.routes[0].Columns) > 0 {
				t.typed = slices.DeleteFunc(design.content(), func(f field) bool { return !s.has(f.name) })
			}
			tables = append(tables, t)
		}
	}
	return tables, nil
}
