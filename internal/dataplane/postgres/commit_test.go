package postgres

import (
	"context"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/drover-iot/drover/test/must"
)

// A transaction that says nothing more is what the server sees of a worker whose node has died.
func TestAnAbandonedTransactionGivesUpItsLocks(t *testing.T) {
	pool := startServer(t).pool
	var locked, abandoned sync.WaitGroup
	released := make(chan struct{})
	abandon := func(ctx context.Context, conn *pgx.Conn, lock int) error {
		var probing bool
		err := conn.QueryRow(ctx, `SELECT inet_client_addr() IS NULL OR current_setting('tcp_keepalives_idle') = '15'
			FROM pg_advisory_xact_lock($1)`, lock).Scan(&probing)
		if !probing {
			t.Errorf("the server does not probe the connection: %v", err)
		}
		locked.Done()
		<-released
		return err
	}
	locked.Add(2)
	var errs [2]error
	abandoned.Go(func() {
		errs[0] = commitDurably(t.Context(), pool, func(ctx context.Context, tx *transaction) error {
			if err := tx.flush(ctx); err != nil {
				t.Error(err)
			}
			return abandon(ctx, tx.conn, 1)
		})
	})
	abandoned.Go(func() {
		errs[1] = pgx.BeginTxFunc(t.Context(), pool, readCommitted, func(tx pgx.Tx) error { return abandon(t.Context(), tx.Conn(), 2) })
	})
	locked.Wait()

	_, err := pool.Exec(t.Context(), `SET LOCAL lock_timeout = '2min'; SELECT pg_advisory_xact_lock(1), pg_advisory_xact_lock(2)`)
	close(released)
	abandoned.Wait()
	must.NoError(t, err)
	for _, err := range errs {
		if err == nil || blame(err) != onDatabase {
			t.Errorf("a worker that was only slow got %v, and would not try its messages again", err)
		}
	}
}
