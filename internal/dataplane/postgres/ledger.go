package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// The ledger says which messages have been stored, in whatever table. A write reads it first, and adds
// to it last, in the transaction of the rows. So workers wait for each other only while they commit. If two
// have the same message, the ledger refuses the later one, which starts again and finds it there.
//
// It has two shelves, of two slots each. New keys go to one slot, while the other waits to be emptied by
// TRUNCATE. A look-up therefore reads two indexes, however old the ledger is.

// shelf is a part of the ledger whose keys expire together.
type shelf int16

const (
	// forgetting holds stamps, and ids that cannot be ranges.
	forgetting shelf = iota
	// folding holds ids of Drover's own form, until they become ranges.
	folding

	shelfCount, slotsPerShelf = 2, 2
)

func (s shelf) slots() []int16 { return []int16{slotsPerShelf * int16(s), slotsPerShelf*int16(s) + 1} }

func (s shelf) condition() string {
	return fmt.Sprintf("slot BETWEEN %d AND %d", s.slots()[0], s.slots()[1])
}

func slotTable(home table, slot int16) table { return home.beside(fmt.Sprint("ledger_", slot)) }

// ledgerLock and a table's oid make an advisory lock. Writers share the ledger's. The first release
// takes its table's, if it has a window.
const ledgerLock = 0x64726f76

const (
	lockShared    = `SELECT pg_advisory_xact_lock_shared($1, $2::text::regclass::oid::int)`
	lockExclusive = `SELECT pg_advisory_xact_lock($1, $2::text::regclass::oid::int)`
)

func createLedger(home table) string {
	statements := `
		CREATE TABLE %[1]s (
			slot  smallint,
			key   bytea,
			marks bigint[] NOT NULL,
			PRIMARY KEY (key, slot)
		) PARTITION BY LIST (slot)`
	for slot := range int16(shelfCount * slotsPerShelf) {
		statements += fmt.Sprintf(";\n\t\tCREATE TABLE %s PARTITION OF %%[1]s FOR VALUES IN (%d)", slotTable(home, slot), slot)
	}
	return statements
}

const (
	// A shelf without a row fills its first slot.
	createShelves = `
		CREATE TABLE %[1]s (
			shelf     smallint    PRIMARY KEY,
			slot      smallint    NOT NULL,
			since     timestamptz NOT NULL,
			folded_to bytea       NOT NULL
		)`
	createRanges = `
		CREATE TABLE %[1]s (key bytea PRIMARY KEY, runs bytea NOT NULL)`

	// A mark that is there already makes a NULL, which fails the transaction.
	addStamps = `
		INSERT INTO %s AS known SELECT $1, key, ($5::bigint[])[first:last] FROM unnest($2::bytea[], $3::int[], $4::int[]) AS fresh (key, first, last)
		ON CONFLICT (key, slot) DO UPDATE SET marks = CASE WHEN NOT known.marks && excluded.marks THEN known.marks || excluded.marks END`
)

var errRaced = errors.New("another worker stored some of the same messages meanwhile")

// lockLedger keeps the slots as they are. No index can enforce a window, so with one the workers take turns.
func (d *database) lockLedger(tx *transaction, l *layout) {
	if !d.hasWindow() {
		tx.queue(lockShared, ledgerLock, l.home.ledger().String())
		return
	}
	tx.queue(lockExclusive, ledgerLock, l.home.ledger().String())
	if l.tables[0].KeyIndex != "" {
		tx.queue(lockExclusive, ledgerLock, l.home.String())
	}
}

// For thousands of keys the planner would rather read a whole ledger of up to some millions, in parallel. A bitmap scan would read all
// of a span, where one row settles it. The user's triggers run later in the transaction, and get the usual plans. NULL stands for the default.
const (
	planForLookups = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('max_parallel_workers_per_gather', '0', true)`
	planAsUsual    = `SELECT set_config('enable_seqscan', NULL, true), set_config('enable_bitmapscan', NULL, true), set_config('max_parallel_workers_per_gather', NULL, true)`

	// The subquery hides the keys from the planner, which would estimate each.
	anyKey = `key = ANY ((SELECT $1::bytea[])::bytea[])`
)

// recall reads what the database knows of these messages, which are in key order.
func (d *database) recall(ctx context.Context, tx *transaction, l *layout, entries []*entry) (*memory, error) {
	m, ledger := newMemory(d.target.DedupWindow, entries), l.home.ledger()
	d.lockLedger(tx, l)
	tx.queue(planForLookups)
	var s shelf
	var slot int16
	tx.queueQuery([]any{&s, &slot}, func() { m.slots[s] = slot }, fmt.Sprintf(`SELECT shelf, slot FROM %s`, l.home.shelves()))

	var key, runs []byte
	var marks []int64
	note := func() { m.note(key, marks) }
	lookUp := func(s shelf, keys [][]byte) {
		if len(keys) > 0 {
			tx.queueQuery([]any{&key, &marks}, note, fmt.Sprintf(`SELECT key, marks FROM %s WHERE %s AND %s`, ledger, s.condition(), anyKey), pgtype.FlatArray[[]byte](keys))
		}
	}
	q := m.questions(entries)
	var doubted [shelfCount][][]byte
	for s := range shelf(shelfCount) {
		lookUp(s, q.keys[s])
		queueSpans(tx, ledger, s, q.spans[s], func(keys [][]byte) { doubted[s] = append(doubted[s], keys...) })
	}
	if len(q.windowed) > 0 {
		// OFFSET keeps this a look-up in the index for each message.
		tx.queueQuery([]any{&key, &marks}, note, fmt.Sprintf(`SELECT id, marks FROM unnest($1::bytea[], $2::bytea[], $3::bytea[]) AS m (id, earliest, latest),
			LATERAL (SELECT marks FROM %s WHERE %s AND key BETWEEN earliest AND latest OFFSET 0) AS twins`, ledger, forgetting.condition()),
			q.windowed, q.earliest, q.latest)
	}
	if len(q.blocks) > 0 {
		tx.queueQuery([]any{&key, &runs}, func() { m.ranges[string(key)] = slices.Clone(runs) }, selectRanges(l.home), q.blocks)
	}
	m.inKeyedTable = d.queueKeyedLookups(tx, l, entries)
	if err := tx.flush(ctx); err != nil {
		return nil, err
	}
	for s := range shelf(shelfCount) {
		lookUp(s, doubted[s])
	}
	tx.queue(planAsUsual)
	return m, tx.flush(ctx)
}

// queueSpans calls doubt for each span in whose range the shelf has any key.
func queueSpans(tx *transaction, ledger table, s shelf, spans [][][]byte, doubt func(keys [][]byte)) {
	if len(spans) == 0 {
		return
	}
	lows, highs := make([][]byte, len(spans)), make([][]byte, len(spans))
	for i, keys := range spans {
		lows[i], highs[i] = keys[0], keys[len(keys)-1]
	}
	var n int
	tx.queueQuery([]any{&n}, func() { doubt(spans[n-1]) }, fmt.Sprintf(`SELECT n FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY AS span (low, high, n),
		LATERAL (SELECT FROM %s WHERE %s AND key BETWEEN low AND high LIMIT 1) AS found`, ledger, s.condition()), lows, highs)
}

func selectRanges(home table) string {
	return fmt.Sprintf(`SELECT key, runs FROM %s WHERE %s`, home.ranges(), anyKey)
}

// claim adds messages to the ledger. It goes in key order, so that two workers cannot deadlock. The stamps
// come last, because neighbouring batches share a row of them, which stays locked until the commit.
func claim(ctx context.Context, tx *transaction, l *layout, m *memory, fresh []*entry) error {
	if rows := idRows(m, fresh); len(rows) > 0 {
		if err := tx.add(ctx, l.ledger, []string{"slot", "key", "marks"}, rows); err != nil {
			return err
		}
	}
	queueStamps(tx, l.home, m)
	return nil
}

// idRows are in COPY's binary format, which costs PostgreSQL a quarter less than an INSERT of arrays.
func idRows(m *memory, fresh []*entry) (rows []byte) {
	const columns, slotBytes, usualRowBytes = 3, 2, 100
	// An array's length in bytes, its dimensions, that it has no NULL, its type, its size and first index, and its element's length.
	arrayOfOne := []uint32{32, 1, 0, pgtype.Int8OID, 1, 1, 8}
	put := binary.BigEndian
	for i, e := range fresh {
		if !keyedByID(e.Message) {
			continue
		}
		if rows == nil {
			rows = make([]byte, 0, usualRowBytes*(len(fresh)-i))
		}
		rows = put.AppendUint16(put.AppendUint32(put.AppendUint16(rows, columns), slotBytes), uint16(m.slotFor(e)))
		rows = append(put.AppendUint32(rows, uint32(len(e.rowKey))), e.rowKey...)
		for _, n := range arrayOfOne {
			rows = put.AppendUint32(rows, n)
		}
		rows = put.AppendUint64(rows, uint64(e.ReceivedAt.UnixMicro()))
	}
	return rows
}

func queueStamps(tx *transaction, home table, m *memory) {
	var keys [][]byte
	var firsts, lasts []int32
	var marks []int64
	for _, row := range m.stampRows {
		if added := row.marks[row.known:]; len(added) > 0 {
			keys, firsts = append(keys, row.key[:]), append(firsts, int32(len(marks)+1))
			marks = append(marks, added...)
			lasts = append(lasts, int32(len(marks)))
		}
	}
	if len(keys) == 0 {
		tx.queue(awaitStandbys)
		return
	}
	tx.queue(fmt.Sprintf(addStamps, home.ledger()), m.slots[forgetting], keys, firsts, lasts, marks)
}

// lostRace reports whether a transaction failed only because of another worker's.
func lostRace(err error, home table) bool {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	if !refused {
		return errors.Is(err, errRaced)
	}
	inLedger := strings.HasPrefix(refusal.TableName, home.ledger()[1])
	return refusal.Code == deadlockDetected || inLedger && (refusal.Code == uniqueViolation || refusal.Code == notNullViolation)
}
