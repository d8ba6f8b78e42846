package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/settings"
)

// maxReplayBytes bounds the payloads of one page of a replay, apart from its first.
const maxReplayBytes = 4 << 20

// Replayed counts what became of the messages of a replay.
type Replayed struct {
	Stored int64 `json:"stored"`
	// Duplicates had a row already.
	Duplicates int64 `json:"duplicates"`
	// Rejected still do not fit, and stay where they were with today's reason.
	Rejected int64 `json:"rejected"`
}

// Replay moves the rejected messages that now fit into the tables that today's routes give. Each page is one transaction, so
// it may be interrupted, repeated, and run beside workers. After an error the counts are of what was done.
func Replay(ctx context.Context, target settings.DatabaseTarget, filter Filter) (total Replayed, err error) {
	d, err := openDatabase(ctx, target)
	if err != nil {
		return total, err
	}
	defer d.pool.Close()
	// Another pipeline that uses the table has routes of its own. One that has gone leaves its messages to the rest.
	mine := fmt.Sprintf(`(pipeline = $5 OR pipeline NOT IN (SELECT pipeline FROM %s WHERE seen_at > now() - $6::interval))`, d.home().pipelines())
	for after := []byte{}; ; {
		page, err := d.replayPage(ctx, matchesFilter+` AND `+mine+` AND dedup_key > $7`, filter.arguments(target.Owner.Name, runningWithin, after)...)
		if err != nil || page.last == nil {
			return total, err
		}
		total, after = Replayed{total.Stored + page.Stored, total.Duplicates + page.Duplicates, total.Rejected + page.Rejected}, page.last
	}
}

// Resume implements worker.Sink.
func (s *Sink) Resume(ctx context.Context) (rows int64, more bool, err error) {
	if len(s.target().Routes) == 0 {
		return 0, false, nil
	}
	err = s.use(ctx, func(d *database) error {
		l := d.layout.Load()
		var working, awaited []string
		for _, r := range d.router.Routes() {
			if l.destinations[r].conflict == nil {
				working = append(working, r.Name)
			}
		}
		err := d.pool.QueryRow(ctx, fmt.Sprintf(`SELECT ARRAY(SELECT name FROM unnest($2::text[]) AS name,
			LATERAL (SELECT FROM %s WHERE pipeline = $1 AND waits_for = name ORDER BY dedup_key LIMIT 1) AS waiting)`, l.home.rejected()), d.target.Owner.Name, working).Scan(&awaited)
		for _, name := range awaited {
			var page replayedPage
			if page, err = d.replayPage(ctx, `pipeline = $1 AND waits_for = $2`, d.target.Owner.Name, name); err != nil {
				break
			}
			rows, more = rows+page.rows, true
		}
		return err
	})
	return rows, more, err
}

type replayedPage struct {
	Replayed
	rows int64
	// last is the page's last key, or nil if no message met the condition.
	last []byte
}

// replayPage leaves the ledger alone, which has had each message since it was set aside.
// The lock on its rejected row is what stores it once.
func (d *database) replayPage(ctx context.Context, condition string, arguments ...any) (page replayedPage, err error) {
	l := d.layout.Load()
	err = commitDurably(ctx, d.pool, func(ctx context.Context, tx *transaction) error {
		messages, keys, err := readRejected(ctx, tx, l.home, condition, arguments)
		if err != nil || len(messages) == 0 {
			return err
		}
		entries, keyOf := d.entriesOf(l, messages, nil), map[*queue.Message][]byte{}
		keys = keys[:len(entries)]
		for i, key := range keys {
			keyOf[&messages[i]] = key
		}
		for _, e := range entries {
			if !slices.Equal(e.rowKey, keyOf[e.Message]) { // its payload was corrected, or the window was set or removed
				e.rowKey = keyOf[e.Message]
				e.convert(nil)
			}
		}
		stored := d.queueKeyedLookups(tx, l, entries)
		if err := tx.flush(ctx); err != nil {
			return err
		}
		placed, err := place(ctx, tx, slices.DeleteFunc(entries, func(e *entry) bool { return stored[e] }), sifting)
		if err != nil {
			return err
		}
		for _, r := range placed.refused {
			delete(keyOf, r.Message)
			tx.queue(fmt.Sprintf(`UPDATE %s SET reason = $2, waits_for = nullif($3, '') WHERE dedup_key = $1 AND (reason, coalesce(waits_for, '')) <> ($2, $3)`,
				l.home.rejected()), r.rowKey, r.why(), r.waitsFor())
		}
		tx.queue(fmt.Sprintf(`DELETE FROM %s WHERE dedup_key = ANY ($1)`, l.home.rejected()), slices.Collect(maps.Values(keyOf)))
		counts := Replayed{Stored: int64(len(keyOf) - len(stored)), Duplicates: int64(len(stored)), Rejected: int64(len(placed.refused))}
		page = replayedPage{counts, placed.rows, keys[len(keys)-1]}
		return nil
	})
	return page, err
}

func readRejected(ctx context.Context, tx *transaction, home table, condition string, arguments []any) (messages []queue.Message, keys [][]byte, err error) {
	var m queue.Message
	var key []byte
	keep := func() {
		restoreKey(&m, key)
		messages, keys = append(messages, m), append(keys, key)
		m, key = queue.Message{}, nil
	}
	tx.queueQuery([]any{&m.DeviceID, &m.MessageID, &m.Topic, &m.ReceivedAt, &m.Payload, &m.Properties, &key}, keep, fmt.Sprintf(`
		SELECT device_id, coalesce(message_id, ''), topic, received_at, raw, coalesce(properties, ''), dedup_key FROM (
			SELECT *, sum(length(raw)) OVER (ORDER BY dedup_key) - length(raw) AS bytes_before
			FROM (SELECT * FROM %s WHERE %s ORDER BY dedup_key LIMIT %d FOR UPDATE) AS locked) AS page
		WHERE bytes_before < %d ORDER BY dedup_key`, home.rejected(), condition, maxSifted, maxReplayBytes), arguments...)
	err = tx.flush(ctx)
	return messages, keys, err
}
