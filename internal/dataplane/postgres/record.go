package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/drover-iot/drover/internal/dataplane/settings"
)

const (
	// recordLock and the oid of the devices' table make an advisory lock, under which all presence changes.
	// A device's row follows from what several gates say, and one lock for all leaves no order to get wrong.
	recordLock = 0x72656364

	// Gates make up for a commit that is lost, so none waits for a disk or a standby. A worker that
	// freezes loses the lock. UTC keeps a certificate that ends in the year 9999 within four digits.
	recordSession = `SET LOCAL synchronous_commit = off; SET LOCAL idle_in_transaction_session_timeout = '10s';
		SET LOCAL lock_timeout = '5s'; SET LOCAL jit = off; SET LOCAL timezone = 'UTC'`
)

// Record is a presence.Store. Its connections are its own, so that it takes none from messages.
type Record struct {
	target func() settings.DatabaseTarget
	// turn is held by the one transaction of this worker's that has recordLock or waits for it.
	turn chan struct{}

	mu      sync.Mutex // guards the rest, and is held while the tables are looked at
	opened  settings.DatabaseTarget
	pool    *pgxpool.Pool
	scope   *recordScope
	failure failedChange

	// jobs is when each job last ran, and how that went. Only RunJobs touches it.
	jobs map[string]jobRun
}

// recordScope is one pipeline's part in a record whose tables exist.
type recordScope struct {
	settings.Record
	settings.Owner
	pool *pgxpool.Pool
	// home is the default table, with its schema.
	home table
	// ownsEvents says that this role may make partitions.
	ownsEvents bool
}

// NewRecord connects when it is first used.
func NewRecord(target func() settings.DatabaseTarget) *Record {
	return &Record{target: target, turn: make(chan struct{}, 1), jobs: map[string]jobRun{}}
}

// Close drops the connections.
func (r *Record) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disconnect()
}

func (r *Record) disconnect() {
	if r.pool != nil {
		go r.pool.Close() // it waits for what is under way
	}
	r.pool, r.scope = nil, nil
}

// connect needs the lock held.
func (r *Record) connect(ctx context.Context) (err error) {
	target := r.target()
	if target.URI != r.opened.URI || target.Roots != r.opened.Roots || target.Table != r.opened.Table || target.Owner != r.opened.Owner {
		r.disconnect()
		r.opened, r.failure = target, failedChange{}
	}
	if r.pool == nil {
		r.pool, err = openPool(ctx, target, writing)
	}
	return err
}

// open creates the tables that are missing.
func (r *Record) open(ctx context.Context, record settings.Record) (recordScope, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.connect(ctx); err != nil {
		return recordScope{}, err
	}
	if r.scope == nil {
		if time.Since(r.failure.at) < changeRetry {
			return recordScope{}, r.failure.err
		}
		scope, err := r.prepare(ctx, record)
		if isConflict(err) && sqlState(err) != lockNotAvailable {
			r.failure = failedChange{time.Now(), err}
		}
		if err != nil {
			return scope, err
		}
		r.scope = &scope
	}
	r.scope.Record = record
	return *r.scope, nil
}

var errNoDefaultTable = errors.New("the default table does not exist yet")

// find needs the lock held. It returns the record's tables that do not exist.
func (r *Record) find(ctx context.Context) (s recordScope, missing []sideTable, err error) {
	home, err := describe(ctx, r.pool, parseTable(r.opened.Table))
	if err != nil {
		return s, nil, err
	}
	if home == nil {
		return s, nil, errNoDefaultTable
	}
	s = recordScope{Owner: r.opened.Owner, pool: r.pool, home: home.table()}
	for _, side := range recordTables(s.home) {
		var exists, marked bool
		err := r.pool.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL, obj_description(to_regclass($1), 'pg_class') IS NOT DISTINCT FROM $2`,
			side.table.String(), recordMark).Scan(&exists, &marked)
		switch {
		case err != nil:
			return s, nil, err
		case !exists:
			missing = append(missing, side)
		case !marked:
			return s, nil, foreignTableError{side.table}
		}
	}
	return s, missing, nil
}

type foreignTableError struct{ table table }

func (e foreignTableError) Error() string {
	return fmt.Sprintf("the table %s is not Drover's, and is left alone; rename it", e.table)
}

func (r *Record) prepare(ctx context.Context, record settings.Record) (recordScope, error) {
	s, missing, err := r.find(ctx)
	if err != nil {
		return s, err
	}
	s.Record = record
	if len(missing) > 0 {
		var statements string
		for _, side := range missing {
			statements += side.create()
		}
		// A table that is made anew lacks what the gates have reported, so their next reports must find a gap.
		if err := changeSchema(ctx, s.pool, statements+fmt.Sprintf(`UPDATE %s SET sequence = 0`, s.home.brokers())); err != nil {
			return s, fmt.Errorf("create the table %s, as drover render -o sql prints it: %w", missing[0].table, err)
		}
	}
	err = s.pool.QueryRow(ctx, `SELECT pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'CREATE') FROM pg_class WHERE oid = $1::text::regclass`,
		s.home.events().String()).Scan(&s.ownsEvents)
	if err == nil && s.ownsEvents {
		// Before the first event, whose hour could otherwise get no partition. The job reports a failure.
		_, _ = ofEvents(s.pool, s.home).provide(ctx, widthFor(s.Retention()), time.Now())
	}
	return s, err
}

// change runs f under recordLock.
func (r *Record) change(ctx context.Context, record settings.Record, f func(pgx.Tx, recordScope) error) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	s, err := r.open(ctx, record)
	if err != nil {
		return err
	}
	if err = s.locked(ctx, func(tx pgx.Tx) error { return f(tx, s) }); err != nil {
		r.startAfresh(s)
	}
	return err
}

// startAfresh looks at the tables again, on new connections: one stays with the server and the settings that it began with.
func (r *Record) startAfresh(s recordScope) {
	s.pool.Reset()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scope = nil
}

func (s recordScope) locked(ctx context.Context, f func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, s.pool, readCommitted, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fmt.Sprintf(`%s; %s; SELECT pg_advisory_xact_lock(%d, %s::regclass::oid::int)`,
			recordSession, preferIndexes, recordLock, quoteText(s.home.devices().String())))
		if err != nil {
			return err
		}
		return f(tx)
	})
}

// Abandon implements presence.Store.
func (r *Record) Abandon(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.disconnect()
	if err := r.connect(ctx); err != nil {
		return err
	}
	s, missing, err := r.find(ctx)
	if len(missing) > 0 || errors.Is(err, errNoDefaultTable) || errors.As(err, &foreignTableError{}) {
		return nil
	}
	if err != nil {
		return err
	}
	for more := true; more && err == nil; {
		err = s.locked(ctx, func(tx pgx.Tx) (err error) {
			more, err = s.forget(ctx, tx)
			return err
		})
	}
	return err
}

// forget makes a batch of the pipeline's devices unknown, and removes its gates once all are.
func (s recordScope) forget(ctx context.Context, tx pgx.Tx) (more bool, err error) {
	tag, err := tx.Exec(ctx, fmt.Sprintf(`UPDATE %[1]s SET online = NULL, connections = 0, since = CASE WHEN online THEN now() ELSE since END
		WHERE ctid = ANY (ARRAY(SELECT ctid FROM %[1]s WHERE online IS NOT NULL AND pipeline = $1 LIMIT %[2]d))`, s.home.devices(), expiryBatch), s.Name)
	if err != nil || tag.RowsAffected() > 0 {
		return true, err
	}
	_, err = tx.Exec(ctx, fmt.Sprintf(`WITH runs AS (DELETE FROM %s WHERE pipeline = $1 RETURNING run) DELETE FROM %s WHERE run IN (SELECT run FROM runs)`,
		s.home.brokers(), s.home.connections()), s.Name)
	return false, err
}
