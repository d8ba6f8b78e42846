// Package postgres stores messages as rows, exactly once, and reads them back for the CLI.
package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/route"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dataplane/worker"
)

// Sink is a worker.Sink. It follows a target that may change, as when a password is rotated.
type Sink struct {
	target func() settings.DatabaseTarget

	mu      sync.Mutex // guards current, and is held while one is opened
	current *database
}

// database is a target whose default table is fit for rows.
type database struct {
	target settings.DatabaseTarget
	router *route.Router
	pool   *pgxpool.Pool
	// asciiOnly is set for a SQL_ASCII database.
	asciiOnly bool
	layout    atomic.Pointer[layout]
	// writing bounds the transactions of rows, so that the pool has connections left for checks and upkeep.
	writing *semaphore.Weighted

	// No two of these locks are held at once. The maps' keys are tables' names or oids.
	surveying     sync.Mutex // guards failedChanges
	failedChanges map[string]failedChange
	registering   sync.Mutex // guards registered
	registered    map[uint32]time.Time
	covering      sync.Mutex // guards covered
	covered       map[uint32]coverage
}

func (d *database) home() table     { return d.layout.Load().home }
func (d *database) hasWindow() bool { return d.target.DedupWindow > 0 }

// NewSink connects when it is first used.
func NewSink(target func() settings.DatabaseTarget) *Sink { return &Sink{target: target} }

// Close drops the connections.
func (s *Sink) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replace(nil)
}

func (s *Sink) replace(next *database) {
	if s.current != nil {
		go s.current.pool.Close() // it waits for inserts under way
	}
	s.current = next
}

func (s *Sink) open(ctx context.Context) (*database, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	target := s.target()
	if s.current != nil && reflect.DeepEqual(s.current.target, target) {
		return s.current, nil
	}
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	d, err := openDatabase(ctx, target)
	if err != nil {
		return nil, err
	}
	// Rows are stored even if this fails. State reports that.
	_ = d.register(ctx)
	s.replace(d)
	return d, nil
}

func openDatabase(ctx context.Context, target settings.DatabaseTarget) (*database, error) {
	router, err := route.Compile(target.Routes)
	if err != nil {
		return nil, err
	}
	pool, err := openPool(ctx, target, writing)
	if err != nil {
		return nil, err
	}
	d := &database{
		target: target, router: router, pool: pool, writing: semaphore.NewWeighted(maxWriting),
		failedChanges: map[string]failedChange{}, registered: map[uint32]time.Time{}, covered: map[uint32]coverage{},
	}
	if err := d.prepare(ctx); err != nil {
		pool.Close()
		return nil, err
	}
	return d, nil
}

func (d *database) prepare(ctx context.Context) error {
	var encoding string
	if err := d.pool.QueryRow(ctx, `SHOW server_encoding`).Scan(&encoding); err != nil {
		return err
	}
	d.asciiOnly = encoding == "SQL_ASCII"
	if encoding != "UTF8" && !d.asciiOnly {
		return fmt.Errorf("the database's encoding is %s, which cannot hold every topic; create it with UTF8", encoding)
	}
	return d.survey(ctx)
}

// use calls f, and after a failure starts afresh.
func (s *Sink) use(ctx context.Context, f func(*database) error) error {
	d, err := s.open(ctx)
	if err != nil {
		return err
	}
	if err = f(d); err != nil && !errors.Is(err, worker.ErrRefusesAll) {
		// A connection stays with the server and the settings that it began with, such as read-only.
		d.pool.Reset()
	}
	return err
}

// Check also takes up changes to the tables. Its inserts add nothing, and still need the right to
// write, a server that is not read-only, and a default table that nobody has locked.
func (s *Sink) Check(ctx context.Context) error {
	return s.use(ctx, func(d *database) error {
		if err := d.survey(ctx); err != nil {
			return err
		}
		if _, err := d.pool.Exec(ctx, fmt.Sprintf(`INSERT INTO %s (slot) SELECT NULL WHERE false`, d.home().ledger())); err != nil {
			return err
		}
		_, err := d.pool.Exec(ctx, fmt.Sprintf(`INSERT INTO %s (device_id) SELECT NULL WHERE false`, d.home()))
		return err
	})
}

// Write implements worker.Sink.
func (s *Sink) Write(ctx context.Context, messages []queue.Message, unreadable []queue.Unreadable) (written worker.Written, err error) {
	err = s.use(ctx, func(d *database) error {
		if err := d.keepUnreadable(ctx, unreadable); err != nil || len(messages) == 0 {
			return err
		}
		written, err = d.write(ctx, messages)
		if code := sqlState(err); code == undefinedTable || code == undefinedColumn || errors.Is(err, errTableChanged) {
			ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
			defer cancel()
			return errors.Join(err, d.survey(ctx)) // for the next attempt
		}
		return err
	})
	return written, err
}

const createUnreadable = `
		CREATE TABLE %[1]s (
			stored_at timestamptz NOT NULL DEFAULT now(),
			reason    text        NOT NULL,
			record    bytea       NOT NULL,
			digest    bytea       PRIMARY KEY
		)`

func (d *database) keepUnreadable(ctx context.Context, records []queue.Unreadable) error {
	if len(records) == 0 {
		return nil
	}
	keep := fmt.Sprintf(`INSERT INTO %s (reason, record, digest) VALUES ($1, coalesce($2, ''::bytea), $3) ON CONFLICT DO NOTHING`, d.home().unreadable())
	return commitDurably(ctx, d.pool, func(_ context.Context, tx *transaction) error {
		for _, u := range records {
			digest := sha256.Sum256(u.Record)
			tx.queue(keep, u.Reason, u.Record, digest[:])
		}
		tx.queue(awaitStandbys)
		return nil
	})
}
