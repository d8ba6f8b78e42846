package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/drover-iot/drover/internal/dataplane/worker"
)

const (
	// maxSifted bounds a transaction in which every message may cost a round trip.
	maxSifted = 1000
	// siftParts is how many parts a refused set is split into. Halving would try each row twice when all are bad.
	siftParts = 8
	// storedSamples is how many of the table's newest rows are tried again to see whether it works.
	storedSamples = 5
)

// refusal is a message that has no place in its table.
type refusal struct {
	*entry
	// cause is nil if the entry has a reason of its own.
	cause *pgconn.PgError
}

// addOrSplit adds the messages that fit, each with all of its rows, and finds those that do not.
func (p *placement) addOrSplit(ctx context.Context, entries []*entry) error {
	err := p.undoIfRefused(ctx, p.addAll(ctx, entries))
	switch {
	case err == nil:
		p.tx.queue(`RELEASE attempt`)
		p.tx.queue(`SAVEPOINT attempt`)
		return nil
	case blame(err) == onDatabase:
		return err
	case len(entries) == 1:
		return p.refuse(ctx, entries[0], err)
	}
	for part := range slices.Chunk(entries, (len(entries)+siftParts-1)/siftParts) {
		if err := p.addOrSplit(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// undoIfRefused passes on the outcome of an attempt, and after a refusal goes back to the savepoint.
func (p *placement) undoIfRefused(ctx context.Context, outcome error) error {
	if blame(outcome) != onDatabase {
		if _, err := p.tx.conn.Exec(ctx, `ROLLBACK TO attempt`); err != nil {
			return err
		}
	}
	return outcome
}

func (p *placement) refuse(ctx context.Context, e *entry, err error) error {
	cause, _ := errors.AsType[*pgconn.PgError](err)
	// PostgreSQL has the last word on what is JSON, as when its stack is too small for the nesting.
	if class := cause.Code[:2]; e.form != rawOnly && (class == "22" || class == "54" || class == "0A") {
		p.tx.queue(`SELECT $1::text::jsonb IS NULL`, string(e.Payload))
		if err := p.undoIfRefused(ctx, p.tx.flush(ctx)); blame(err) != onDatabase {
			e.form = rawOnly
			e.convert(nil)
			return p.addOrSplit(ctx, []*entry{e})
		} else if err != nil {
			return err
		}
	}
	p.refused = append(p.refused, refusal{e, cause})
	return nil
}

// doubtful is true for a refusal that a broken table would give too.
func (r refusal) doubtful() bool {
	if r.cause == nil || blame(r.cause) != onEither {
		return false
	}
	leftEmpty := r.cause.Code == notNullViolation && !fromFunction(r.cause) &&
		slices.ContainsFunc(r.to.columns, func(c column) bool { return c.name == r.cause.ColumnName })
	return !leftEmpty
}

// requireWorkingTable fails with worker.ErrRefusesAll if the refusals may be the table's own fault. A trigger
// that checks a field and one that is broken give the same errors, and differ in that the first takes something.
func (p *placement) requireWorkingTable(ctx context.Context) error {
	i := slices.IndexFunc(p.refused, refusal.doubtful)
	if i < 0 || p.rows > 0 {
		return nil
	}
	doubted := p.refused[i]
	for _, sample := range p.samples(doubted.entry) {
		tried, err := sample(ctx)
		if blame(err) == onDatabase && err != nil {
			return err
		}
		if _, err := p.tx.conn.Exec(ctx, `ROLLBACK TO attempt`); err != nil {
			return err
		}
		if tried && sqlState(err) != doubted.cause.Code {
			return nil // it got past what stopped the message
		}
	}
	return fmt.Errorf("%w, such as one from %s: %w", worker.ErrRefusesAll, doubted.DeviceID, doubted.cause)
}

// sample offers the table a row, if there is one to offer.
type sample func(context.Context) (tried bool, err error)

// samples are rows that a working table may take: the doubted one with an empty object, and its newest ones.
func (p *placement) samples(doubted *entry) (samples []sample) {
	to, key := doubted.to, append([]byte{0}, doubted.rowKey...) // no stored key starts so
	if !to.typed() {
		message := *doubted.Message
		message.Payload = []byte(`{}`)
		emptied := &entry{Message: &message, rowKey: key, to: to}
		if to.takesJSON {
			emptied.form = jsonOnly
		}
		emptied.convert(nil)
		samples = append(samples, func(ctx context.Context) (bool, error) { return true, to.send(ctx, p.tx, []*entry{emptied}) })
	}
	if !to.MaySelect {
		return samples
	}
	values := make([]string, len(to.columns))
	for i, c := range to.columns {
		values[i] = "stored." + quoteName(c.name)
		switch {
		case c.name == receivedAtField.name:
			values[i] = "fresh.at"
		case c.name == keyField.name && to.KeyIndex != "":
			values[i] = "fresh.key"
		}
	}
	for n := range storedSamples {
		samples = append(samples, func(ctx context.Context) (bool, error) {
			recent, err := recentEnough(ctx, p.tx.conn, to.shape, storedSamples)
			if err != nil {
				return false, err
			}
			tag, err := p.tx.conn.Exec(ctx, fmt.Sprintf(`INSERT INTO %[1]s (%[2]s) SELECT %[3]s
				FROM (SELECT * FROM %[1]s WHERE %[4]s ORDER BY %[5]s DESC OFFSET %[6]d LIMIT 1) AS stored, (SELECT $1::timestamptz AS at, $2::bytea AS key) AS fresh`,
				to.table(), strings.Join(to.quotedColumns(), ", "), strings.Join(values, ", "), recent, to.clock(), n), doubted.ReceivedAt, key)
			return err != nil || tag.RowsAffected() > 0, err
		})
	}
	return samples
}
