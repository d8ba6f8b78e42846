package postgres

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/test/must"
)

// cpu is the time that this process, and the server's processes for the sink, have had. Unlike a rate, it says little of what else the machine does.
func (s server) cpu(b *testing.B) (own, database time.Duration) {
	found, _ := s.pool.Query(b.Context(), `SELECT pid FROM pg_stat_activity WHERE application_name = $1`, b.Name())
	for _, pid := range must.Get(pgx.CollectRows(found, pgx.RowTo[int])) {
		database += time.Duration(must.Get(must.Get(procfs.NewProc(pid)).Stat()).CPUTime() * float64(time.Second))
	}
	var usage syscall.Rusage
	must.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), database
}

// BenchmarkWrite stores the same sales in each kind of table, 5,000 at a time, from 1,000 devices.
func BenchmarkWrite(b *testing.B) {
	const size, devices = 5000, 1000
	s := newServer(b)
	typed := parseRoutes(`[{name: sales, topics: [t], table: sales, columns: [{name: sku, type: text, from: /sku}, {name: cents, type: bigint, from: /cents},
		{name: sold_at, type: timestamptz, from: /ts, unit: Milliseconds}, {name: celsius, type: double, from: /c}, {name: card, type: boolean, from: /card}]}]`)
	for _, ids := range []bool{false, true} {
		for _, kind := range []string{"jsonb", "typed", "released"} {
			b.Run(fmt.Sprintf("%s,ids:%t", kind, ids), func(b *testing.B) {
				target := settings.DatabaseTarget{URI: s.url + "&application_name=" + b.Name(), Table: "messages"}
				must.Get(s.pool.Exec(b.Context(), `DROP SCHEMA public CASCADE; CREATE SCHEMA public`))
				switch kind {
				case "typed":
					target.Routes = typed
				case "released":
					must.Get(s.pool.Exec(b.Context(), fmt.Sprintf(releasedTable, target.Table)))
				}
				f := s.startIdle(b, target)
				batch, rows := make([]queue.Message, size), 0
				for i := range batch {
					batch[i] = arrival("t", "", fmt.Sprintf(`{"sku":"cola-330-%03d","cents":%d,"ts":%d,"c":4.%d,"card":true}`, i%200, 100+i%300, 1_800_000_000_000+i, i%10))
					batch[i].DeviceID = fmt.Sprint("dispenser-", i%devices)
				}
				ownBefore, databaseBefore := s.cpu(b)
				for b.Loop() {
					for i := range batch {
						batch[i].ReceivedAt = time.Now()
						if ids {
							batch[i].MessageID = ownID(uint64((rows + i) / devices))
						}
						batch[i] = resent(batch[i])
					}
					f.write(size, batch...)
					rows += size
				}
				own, database := s.cpu(b)
				b.ReportMetric(float64((own-ownBefore).Microseconds())/float64(rows), "worker-µs/row")
				b.ReportMetric(float64((database-databaseBefore).Microseconds())/float64(rows), "postgres-µs/row")
				var ledgerBytes float64
				must.NoError(b, s.pool.QueryRow(b.Context(), `SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('messages_ledger')`).Scan(&ledgerBytes))
				b.ReportMetric(ledgerBytes/float64(rows), "ledger-B/row")
			})
		}
	}
}

// BenchmarkExpiry drops a partition of ten million rows while messages are stored one at a time. Run it once.
func BenchmarkExpiry(b *testing.B) {
	s := newServer(b)
	f := s.startIdle(b, settings.DatabaseTarget{Table: "messages", Retention: 7 * day})
	f.expire()
	f.addPartition("messages", 9*day, 10_000_000)
	f.exec(`VACUUM ANALYZE messages`) // as autovacuum would have, days ago
	f.exec(`CHECKPOINT`)
	longestWrite := func(until func() bool) (longest time.Duration) {
		for !until() {
			began := time.Now()
			f.write(1, aged(0))
			longest = max(longest, time.Since(began))
			time.Sleep(2 * time.Millisecond)
		}
		return longest
	}
	calmEnd := time.Now().Add(2 * time.Second)
	calm := longestWrite(func() bool { return time.Now().After(calmEnd) })
	took := make(chan time.Duration, 1)
	go func() {
		began := time.Now()
		must.Get(f.sink.Maintain(b.Context(), time.Time{}))
		took <- time.Since(began)
	}()
	during := longestWrite(func() bool { return len(took) > 0 })
	f.wantCount(0, "messages WHERE payload IS NULL")
	f.wantCount(6, partitionsOf("messages"))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((<-took).Seconds()*1000, "expiry-ms")
	b.ReportMetric(calm.Seconds()*1000, "longest-write-before-ms")
	b.ReportMetric(during.Seconds()*1000, "longest-write-during-ms")
}
