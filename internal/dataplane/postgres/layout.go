package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/route"
)

// changeRetry is the time between attempts at a change that failed. Each may hold up a table for a moment.
const changeRetry = 10 * time.Second

// layout is a pipeline's tables as they were at one time. It does not change.
type layout struct {
	// home is the default table with its schema, because roles with different search paths must agree on the tables beside it.
	home   table
	ledger *shape
	tables []*rowTable
	// destinations has the default table's under nil.
	destinations map[*route.Route]*destination
}

// rowTable is a table that takes rows.
type rowTable struct {
	*shape
	// label is the name as the user wrote it.
	label string
	// retention is this pipeline's. Zero is for ever.
	retention time.Duration
}

// failedChange is a change to a table that the database refused.
type failedChange struct {
	at  time.Time
	err error
}

// survey reads the tables again, and creates the tables and columns that are missing. It fails if the
// default table is unfit. Any other table that is so only stops the routes that need what it lacks.
func (d *database) survey(ctx context.Context) error {
	d.surveying.Lock()
	defer d.surveying.Unlock()
	l := &layout{destinations: map[*route.Route]*destination{}}
	for _, design := range designsOf(d.target.Table, d.router) {
		s, problem := d.provide(ctx, design)
		if problem != nil && !isConflict(problem) {
			return problem
		}
		for _, r := range design.routes {
			l.add(d, design, r, s, problem)
		}
		if conflict := l.destinations[nil].conflict; conflict != nil {
			return conflict
		}
	}
	l.home = l.tables[0].table()
	if err := createMissing(ctx, d.pool, essentials(l.home)...); err != nil {
		return err
	}
	var err error
	if l.ledger, err = describe(ctx, d.pool, l.home.ledger()); l.ledger == nil {
		return cmp.Or(err, errTableChanged)
	}
	d.layout.Store(l)
	return nil
}

// isConflict is true for a lock that is taken, and for what the schema or the grants rule out.
func isConflict(err error) bool {
	code := sqlState(err)
	return code == lockNotAvailable || code != "" && slices.Contains([]string{"0A", "3F", "42", "54"}, code[:2])
}

// provide returns the table as it is afterwards, or nil, and why it could not be made to fit.
func (d *database) provide(ctx context.Context, design design) (*shape, error) {
	s, err := describe(ctx, d.pool, parseTable(design.name))
	if err != nil {
		return nil, err
	}
	change := unlessExists(parseTable(design.name), design.create())
	if s != nil {
		missing := slices.DeleteFunc(design.content(), func(f field) bool { return s.has(f.name) })
		if len(missing) == 0 || requireBasics(s) != nil {
			return s, nil //nolint:nilerr // a table that is not for messages is left as it is, and reported as a conflict
		}
		change = addColumns(s.table(), missing)
	}
	if failed := d.failedChanges[design.name]; time.Since(failed.at) < changeRetry {
		return s, failed.err
	}
	if err := changeSchema(ctx, d.pool, change); err != nil {
		if isConflict(err) {
			d.failedChanges[design.name] = failedChange{time.Now(), err}
		}
		return s, err
	}
	return describe(ctx, d.pool, parseTable(design.name))
}

// requireBasics keeps Drover from adding columns to a table that was named by mistake.
func requireBasics(s *shape) error {
	if !s.has(deviceField.name) || !s.has(receivedAtField.name) {
		return errors.New("it exists, and does not have the columns device_id and received_at; add them, or choose another name")
	}
	return nil
}

func (l *layout) add(d *database, design design, r *route.Route, s *shape, problem error) {
	to := &destination{route: r, asciiOnly: d.asciiOnly}
	l.destinations[r] = to
	var err error
	if s == nil {
		err = fmt.Errorf("it does not exist, and cannot be created (drover render -o sql prints how): %w", cmp.Or(problem, errTableChanged))
	} else {
		to.rowTable = l.tableFor(s, design.name, d.retentionOf(r, s))
		err = to.bind(design.content(), problem)
	}
	if err != nil {
		to.conflict = fmt.Errorf("the table %s: %w", design.name, err)
	}
}

// tableFor knows a table by its oid, since it has a name with its schema and one without.
func (l *layout) tableFor(s *shape, label string, retention time.Duration) *rowTable {
	for _, t := range l.tables {
		if t.OID == s.OID {
			t.shape = s
			if outlasts(retention, t.retention) {
				t.retention = retention
			}
			return t
		}
	}
	l.tables = append(l.tables, &rowTable{s, label, retention})
	return l.tables[len(l.tables)-1]
}

// retentionOf deletes from a table of the user's, which may hold years of other rows, only if its route says so itself.
func (d *database) retentionOf(r *route.Route, s *shape) time.Duration {
	switch {
	case r == nil:
		return d.target.Retention
	case r.InheritsRetention && !s.Marked && s.KeyIndex == "":
		return 0
	default:
		return r.Retention
	}
}

func (l *layout) conflictWarnings(router *route.Router) []health.Warning {
	const maxNamed = 5
	var conflicts []string
	for _, r := range router.Routes() {
		if conflict := l.destinations[r].conflict; conflict != nil && len(conflicts) < maxNamed {
			conflicts = append(conflicts, fmt.Sprintf("Route %s: %v.", r.Name, conflict))
		}
	}
	if len(conflicts) == 0 {
		return nil
	}
	return []health.Warning{{Type: health.WarningRouteConflict, Reason: "TableDoesNotFit", Message: fmt.Sprintf(
		"%s Those messages wait in %s_rejected, and are stored once the route and its table agree", strings.Join(conflicts, " "), l.tables[0].label)}}
}
