package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// The queue's copy of a message is freed after COMMIT. So a commit must have reached the disk and
// any synchronous standby, whatever the server's defaults.
const (
	// transactionTimeout gets a worker off a connection that has gone silent.
	transactionTimeout = 2 * time.Minute

	// A stricter level, if it is the database's default, would hide what a lock's last holder
	// wrote, and fail workers that meet on one key.
	begin = `BEGIN ISOLATION LEVEL READ COMMITTED`

	// A worker whose node dies closes no connection, and by default the server would hold its locks for two hours,
	// with every other worker waiting. The first setting also works behind a pooler, and the others also within a COPY.
	endIfAbandoned = `SELECT set_config('idle_in_transaction_session_timeout', '15s', true), set_config('tcp_user_timeout', '30s', true),
		set_config('tcp_keepalives_idle', '15s', true), set_config('tcp_keepalives_interval', '5s', true)`

	// Compiling a look-up of many keys would take longer than running it.
	requireDurableCommit = endIfAbandoned + `, set_config('client_min_messages', 'warning', true), set_config('jit', 'off', true),
		CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true) END`

	// awaitStandbys makes a transaction that wrote nothing wait for the standbys all the same. The rows
	// that it skipped may be from a commit whose wait was cut short, and so be on this server alone.
	awaitStandbys = `SELECT pg_logical_emit_message(true, 'drover', '')`

	unreplicatedKey = "drover.unreplicated"
)

var readCommitted = pgx.TxOptions{BeginQuery: begin + "; " + endIfAbandoned}

var errUnreplicated = errors.New("the wait for a synchronous standby was cancelled")

// noteUnreplicatedCommit catches the warning that is the only sign of a cancelled wait: the COMMIT succeeds.
func noteUnreplicatedCommit(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" && notice.SeverityUnlocalized == "WARNING" {
		conn.CustomData()[unreplicatedKey] = true
	}
}

// transaction holds statements back until a result is needed, to save round trips.
type transaction struct {
	conn    *pgx.Conn
	pending *pgx.Batch
}

func (tx *transaction) queue(statement string, arguments ...any) {
	tx.pending.Queue(statement, arguments...)
}

// queueQuery calls visit after it has scanned each row into scans.
func (tx *transaction) queueQuery(scans []any, visit func(), query string, arguments ...any) {
	tx.pending.Queue(query, arguments...).Query(func(found pgx.Rows) error {
		_, err := pgx.ForEachRow(found, scans, func() error {
			visit()
			return nil
		})
		return err
	})
}

func (tx *transaction) flush(ctx context.Context) error {
	batch := tx.pending
	if batch.Len() == 0 {
		return nil
	}
	tx.pending = &pgx.Batch{}
	return tx.conn.SendBatch(ctx, batch).Close()
}

// commitDurably runs f in a transaction, which takes one round trip unless f flushes.
func commitDurably(ctx context.Context, pool *pgxpool.Pool, f func(context.Context, *transaction) error) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		tx := &transaction{conn: conn.Conn(), pending: &pgx.Batch{}}
		notes := tx.conn.PgConn().CustomData()
		delete(notes, unreplicatedKey)
		tx.queue(begin)
		tx.queue(requireDurableCommit)
		err := f(ctx, tx)
		if err == nil {
			tx.queue(`COMMIT`)
			err = tx.flush(ctx)
		}
		if err != nil && tx.conn.PgConn().TxStatus() != 'I' {
			_, _ = tx.conn.Exec(ctx, `ROLLBACK`) // if this fails too, the pool drops the connection
		}
		if err == nil && notes[unreplicatedKey] != nil {
			return errUnreplicated
		}
		return err
	})
}
