package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/test/must"
)

func ownID(counter uint64) string { return fmt.Sprintf("3f9c0d12a47be650-%016x", counter) }

// turn lets a shelf's time pass, and waits for it to be turned.
func (f *fixture) turn(s shelf) {
	f.t.Helper()
	shelves := fmt.Sprintf("%s_ledger_shelves", f.target.Load().Table)
	f.expireTo(2, shelves)
	f.exec(fmt.Sprintf(`UPDATE %s SET since = now() - interval '91 days' WHERE shelf = %d`, shelves, s))
	eventually(f.t, func() error {
		must.Get(f.sink.Maintain(f.t.Context(), time.Now()))
		return f.hasCount(0, shelves+` WHERE since < now() - interval '1 day'`)
	})
}

// startIdle has a sink and no worker, so nothing happens unless the test asks.
func (s server) startIdle(t testing.TB, target settings.DatabaseTarget) *fixture {
	f := &fixture{t: t, pool: s.pool}
	if target.URI == "" {
		target.URI = s.url
	}
	f.target.Store(&target)
	f.sink = NewSink(func() settings.DatabaseTarget { return *f.target.Load() })
	t.Cleanup(f.sink.Close)
	must.NoError(t, f.sink.Check(t.Context()))
	return f
}

func (f *fixture) write(wantRows int, messages ...queue.Message) {
	f.t.Helper()
	if written, err := f.sink.Write(f.t.Context(), messages, nil); err != nil || written.Rows != int64(wantRows) {
		f.t.Fatalf("wrote %+v, %v; want %d rows", written, err, wantRows)
	}
}

func TestLedger(t *testing.T) {
	s := startServer(t)

	t.Run("is looked up and not read whole, and leaves the planner as it was", func(t *testing.T) {
		f := s.startIdle(t, settings.DatabaseTarget{Table: "sought"})
		var messages []queue.Message
		for n := range 2000 {
			messages = append(messages, arrival("t", fmt.Sprint(n), "{}"))
		}
		f.write(1000, messages[:1000]...)
		f.exec(`ANALYZE sought_ledger`)
		d := f.sink.current
		must.NoError(t, commitDurably(t.Context(), d.pool, func(ctx context.Context, tx *transaction) error {
			const read = `SELECT sum(seq_tup_read), current_setting('enable_seqscan') FROM pg_stat_xact_user_tables WHERE relname = 'sought_ledger_0'`
			var before, after int
			var scans string
			tx.queueQuery([]any{&before, &scans}, func() {}, read)
			must.Get(d.recall(ctx, tx, d.layout.Load(), d.entriesOf(d.layout.Load(), messages[1000:], nil)))
			tx.queueQuery([]any{&after, &scans}, func() {}, read)
			err := tx.flush(ctx)
			if after != before || scans != "on" {
				t.Errorf("it scanned %d rows, and left enable_seqscan %s", after-before, scans)
			}
			return err
		}))
	})

	t.Run("finds resends among ids in any order, and reads little of a device's past", func(t *testing.T) {
		f := s.startIdle(t, settings.DatabaseTarget{Table: "spanned"})
		random, seen := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
		for round := range 60 {
			var batch []queue.Message
			before := len(seen)
			for range 1 + random.IntN(40) {
				n := 5*round + random.IntN(12)
				m := arrival("t", []string{fmt.Sprint(n), ownID(uint64(n)), fmt.Sprint(n * 7919 % 400)}[random.IntN(3)], fmt.Sprint(random.IntN(2)))
				m.DeviceID = fmt.Sprint(random.IntN(3))
				batch, seen[m.DeviceID+" "+m.MessageID+" "+string(m.Payload)] = append(batch, m), true
			}
			f.write(len(seen)-before, batch...)
			if round == 30 {
				f.turn(forgetting)
			}
		}

		var past, wide []queue.Message
		for n := range 3000 {
			past = append(past, arrival("t", fmt.Sprint(1000+n), "1"))
		}
		f.write(len(past), past...)
		for n := range minSpan {
			wide = append(wide, arrival("t", fmt.Sprint(1000+n*900), "2"))
		}
		d := f.sink.current
		must.NoError(t, commitDurably(t.Context(), d.pool, func(ctx context.Context, tx *transaction) error {
			const read = `SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname LIKE 'spanned_ledger___pkey'`
			var before, after int
			tx.queueQuery([]any{&before}, func() {}, read)
			must.Get(d.recall(ctx, tx, d.layout.Load(), d.entriesOf(d.layout.Load(), wide, nil)))
			tx.queueQuery([]any{&after}, func() {}, read)
			err := tx.flush(ctx)
			if after == before || after > before+10 {
				t.Errorf("it read %d keys", after-before)
			}
			return err
		}))
	})

	t.Run("lets one of many workers store each message, whatever their routes", func(t *testing.T) {
		var messages []queue.Message
		for n := range 600 {
			m := arrival("t", []string{"", ownID(uint64(n)), fmt.Sprint(n)}[n%3], fmt.Sprintf(`{"n":%d,"parts":[1,2]}`, n))
			messages = append(messages, m)
			if m.MessageID != "" {
				messages = append(messages, resent(m))
			}
		}
		var f *fixture
		var handled atomic.Int64
		var workers sync.WaitGroup
		for w := range 4 {
			target := settings.DatabaseTarget{Table: "contested"}
			if w%2 == 1 {
				target.Routes = parseRoutes(`[{name: r, topics: [t], table: parts, each: /parts, columns: [{name: num, type: bigint, fromMessage: /n}]}]`)
			}
			f = s.startIdle(t, target)
			sink, random := f.sink, rand.New(rand.NewPCG(1, uint64(w)))
			workers.Go(func() {
				for rest := messages; len(rest) > 0; {
					size := min(len(rest), 1+random.IntN(80))
					written, err := sink.Write(t.Context(), rest[:size], nil)
					if err == nil {
						handled.Add(int64(size - written.Duplicates))
						rest = rest[size:]
					} else if !lostRace(err, table{"", "contested"}) {
						t.Error(err)
						return
					}
				}
			})
		}
		workers.Wait()
		const whole = `(SELECT (payload->'n')::bigint AS num FROM contested UNION ALL SELECT num FROM parts GROUP BY num HAVING count(*) = 2)`
		f.wantCount(600, whole+` AS stored`)
		f.wantCount(600, `(SELECT DISTINCT num FROM `+whole+` AS stored) AS each_once`)
		f.wantCount(0, `(SELECT FROM parts GROUP BY num HAVING count(*) <> 2) AS odd`)
		f.wantCount(0, `contested_rejected`)
		if handled.Load() != 600 {
			t.Errorf("the workers count %d messages as new", handled.Load())
		}
	})

	t.Run("refuses the later of two workers that both found a message new", func(t *testing.T) {
		f := s.startIdle(t, settings.DatabaseTarget{Table: "met"})
		f.addTrigger("met", `PERFORM pg_advisory_xact_lock_shared(7)`)
		plain, named := arrival("t", "", "1"), arrival("t", "x", "2")
		for _, pair := range [][]queue.Message{{plain, plain}, {named, resent(named)}} {
			barrier := must.Get(s.pool.Begin(t.Context()))
			must.Get(barrier.Exec(t.Context(), `SELECT pg_advisory_xact_lock(7)`))
			var both sync.WaitGroup
			for i := range pair {
				both.Go(func() { must.Get(f.sink.Write(t.Context(), pair[i:i+1], nil)) })
			}
			f.awaitCount(2, `pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted`)
			must.NoError(t, barrier.Rollback(t.Context()))
			both.Wait()
		}
		f.wantCount(2, "met")
	})

	t.Run("knows a redelivery whose id has changed with the settings", func(t *testing.T) {
		f := s.startIdle(t, settings.DatabaseTarget{Table: "renamed"})
		m := arrival("t", "a", "1")
		f.write(1, m)
		for _, m.MessageID = range []string{"b", ""} {
			f.write(0, m)
		}
	})

	t.Run("keeps own ids for ever as ranges, with their gaps", func(t *testing.T) {
		f := s.startIdle(t, settings.DatabaseTarget{Table: "ranged"})
		var sent []queue.Message
		for n := range uint64(1000) {
			if n != 500 {
				sent = append(sent, arrival("t", ownID(n), "1"))
			}
			sent = append(sent, arrival("t", ownID((1+n/100)<<32|n%100*40), "1")) // a sector and an offset
		}
		f.write(len(sent)-100, sent[100:]...)
		f.write(1, arrival("t", ownID(999), "a reused id"))
		f.turn(folding)
		f.write(100, sent[:100]...)
		f.turn(folding)
		f.turn(folding)
		f.wantCount(0, "ranged_ledger WHERE slot >= 2")
		f.wantCount(11, "ranged_ledger_ranges")
		f.wantCount(1, "ranged_ledger_ranges WHERE length(runs) < 8")

		for i := range sent {
			sent[i] = resent(sent[i])
		}
		f.write(0, sent...)
		other := arrival("t", ownID(1), "1")
		other.DeviceID = "other"
		f.write(3, arrival("t", ownID(500), "1"), arrival("t", ownID(1<<32|20), "1"), other)
	})

	t.Run("forgets stamps and other ids, once the queue is past them", func(t *testing.T) {
		f := s.startIdle(t, settings.DatabaseTarget{Table: "aged"})
		plain, named := arrival("t", "", "1"), arrival("t", "x", "1")
		f.write(2, plain, named)
		f.turn(forgetting)
		f.write(0, plain, resent(named))

		f.exec(`UPDATE aged_ledger_shelves SET since = now() - interval '89 days' WHERE shelf = 0`)
		must.Get(f.sink.Maintain(t.Context(), time.Now()))
		f.exec(`UPDATE aged_ledger_shelves SET since = now() - interval '200 days' WHERE shelf = 0`)
		must.Get(f.sink.Maintain(t.Context(), time.Now().Add(-201*day)))
		f.write(0, plain, resent(named))

		f.turn(forgetting)
		f.wantCount(0, "aged_ledger_0")
		f.write(1, resent(named))
	})
}

func TestStampsAreSplitWithoutLoss(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stamp queue.Stamp
		binary.BigEndian.PutUint64(stamp[:8], rapid.Uint64().Draw(t, "time"))
		binary.BigEndian.PutUint64(stamp[8:], rapid.Uint64().Draw(t, "serial"))
		key, mark := splitStamp(stamp)
		for bit := range 128 {
			other := stamp
			other[bit/8] ^= 1 << (bit % 8)
			if otherKey, otherMark := splitStamp(other); otherKey == key && otherMark == mark {
				t.Fatalf("bit %d is lost", bit)
			}
		}
	})
}

func TestRunsHoldExactlyTheirNumbers(t *testing.T) {
	number := rapid.OneOf(rapid.IntRange(0, 40), rapid.IntRange(65500, 65535))
	rapid.Check(t, func(t *rapid.T) {
		var set runs
		var all []int
		for _, more := range rapid.SliceOf(rapid.SliceOf(number)).Draw(t, "additions") {
			set, all = set.with(more), append(all, more...)
		}
		for i := range 100 {
			if n := (i + 65486) % 65536; set.contains(n) != slices.Contains(all, n) {
				t.Fatalf("%x is wrong about %d", set, n)
			}
		}
		if !slices.Equal(set, runs(nil).with(all)) {
			t.Fatalf("%x depends on the order", set)
		}
	})
}

func FuzzRuns(f *testing.F) {
	f.Add([]byte{0, 5, 200, 1, 1}, uint16(7))
	f.Fuzz(func(t *testing.T, stored []byte, n uint16) {
		grown := runs(stored).with([]int{int(n)})
		for from, to := range runs(stored).all() {
			if from < to && (!grown.contains(from) || !grown.contains(to-1)) {
				t.Fatalf("%x lost the run from %d", grown, from)
			}
		}
		if !grown.contains(int(n)) {
			t.Fatalf("%x lacks %d", grown, n)
		}
	})
}
