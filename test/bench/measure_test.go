//go:build bench

package bench

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/test/must"
)

const (
	warmUp = time.Second
	// rest is how long connections are idle before their memory is read.
	rest = 6 * time.Second
)

// measureLoad adds the figures of one load, whose names end in suffix. Each of counters becomes a rate.
func measureLoad(s *system, f figures, suffix string, send load, counters map[string]*atomic.Int64) {
	ctx, stop := context.WithCancel(s.b.Context())
	defer stop()
	sent, cpuBefore := make(chan error, 1), s.cpu()
	go func() { sent <- send(ctx) }()
	counts := func() usage {
		u := usage{"acknowledgedPerSecond": float64(s.acknowledged.Load())}
		for name, counter := range counters {
			u[name] = float64(counter.Load())
		}
		return u
	}
	time.Sleep(warmUp)
	profiled := s.profile(*sustain)
	countsBefore, start := counts(), time.Now()
	time.Sleep(*sustain)
	countsAfter, end, memory := counts(), time.Now(), s.memory()
	profiled()
	stop()
	must.NoError(s.b, <-sent)
	lost := s.settle()
	f.add("lost"+suffix, lost)
	// This runs until the last row, or a system that acknowledges ahead would pay for rows that it has yet to store.
	cpu := s.cpu().since(cpuBefore, float64(s.acknowledged.Load())-lost)

	// Counted afterwards, so that the count takes no processor from the load.
	rows, seconds := s.number(`SELECT count(*) FROM messages WHERE stored_at >= $1 AND stored_at < $2`, start, end), end.Sub(start).Seconds()
	if rows == 0 {
		s.b.Fatal("no rows were stored")
	}
	f.add("rowsPerSecond"+suffix, rows/seconds)
	for name, rate := range countsAfter.since(countsBefore, seconds) {
		f.add(name+suffix, rate)
	}
	f.add("cpuPerRowWithPostgres"+suffix, cpu.without(partLoad))
	f.add("cpuPerRow"+suffix, cpu.without(partLoad, partPostgres))
	f.addParts("cpuPerRow"+suffix, cpu)
	f.addMemory("mibUnderLoad"+suffix, memory)
	s.emptyTable()
}

func (f figures) addParts(name string, u usage) {
	for part, value := range u {
		f.add(name+"."+part, value)
	}
}

// addMemory leaves out PostgreSQL, whose processes share most of theirs.
func (f figures) addMemory(name string, bytes usage) {
	mib := bytes.since(nil, 1<<20)
	delete(mib, partPostgres)
	delete(mib, partLoad)
	f.add(name, mib.without())
	f.addParts(name, mib)
}

// measureFlood has devices send as fast as they are acknowledged. Each gate gets that many.
func measureFlood(suffix string, devices int, how pattern, inFlight, size int) func(*system, figures) {
	return func(s *system, f figures) {
		fleet := s.connectFleet(scaled(devices * len(s.addresses)))
		defer fleet.disconnect()
		measureLoad(s, f, suffix, fleet.flood(how, inFlight, size), nil)
	}
}

func measureFixedRate(s *system, f figures) {
	gates := len(s.addresses)
	fleet := s.connectFleet(scaled(200 * gates))
	defer fleet.disconnect()
	var times latency
	measureLoad(s, f, "FixedRate", fleet.pace(*fixedRate*gates, warmUp, &times), nil)
	f.add("acknowledgeMsFixedRate.p50", times.p50)
	f.add("acknowledgeMsFixedRate.p99", times.p99)
}

func measureWithBackend(s *system, f figures) {
	backend := must.Get(connect(s.b.Context(), s.backendAddress, "backend", s.backendTLS))
	must.NoError(s.b, backend.subscribe(telemetryFilter))
	defer fleet{backend}.disconnect()
	var delivered atomic.Int64
	ended := make(chan error, 1)
	go func() { ended <- backend.receive(&delivered) }()
	devices := s.connectFleet(scaled(200))
	defer devices.disconnect()
	measureLoad(s, f, "WithBackend", devices.flood((*device).slide, 16, smallBytes), map[string]*atomic.Int64{"deliveredPerSecond": &delivered})
	if len(ended) > 0 {
		s.b.Fatalf("the backend: %v", <-ended)
	}
}

func measureIdleConnections(s *system, f figures) {
	n := scaled(10_000)
	fleetTLS(n)
	broker := func(u usage) float64 { return u[partGate] + u[partMosquitto] }
	profiled := s.profile(*sustain)
	cpuBefore, before := s.cpu(), s.memory()
	fleet := s.connectFleet(n)
	defer fleet.disconnect()
	cpu := s.cpu().since(cpuBefore, float64(n))
	f.add("cpuPerConnect", broker(cpu))
	f.add("cpuPerConnectAllParts", cpu.without(partLoad))
	f.addParts("cpuPerConnect", cpu)

	must.NoError(s.b, fleet.each(32, func(i int) error { return fleet[i].send(1, reportBytes) }))
	time.Sleep(rest)
	memory := s.memory().since(before, float64(n))
	f.add("memoryPerConnection", broker(memory))
	f.add("memoryPerConnection."+partMosquitto, memory[partMosquitto])
	f.add("idleDevices", float64(n))
	profiled()
}

func measureStorm(s *system, f figures) {
	const admissionRate, messagesPerSecond = 100, 1000
	fleet := s.connectFleet(200)
	defer fleet.disconnect()
	s.admit(admissionRate)
	var calm, stormy latency
	s.runFor(2*warmUp+*sustain, fleet.pace(messagesPerSecond, 2*warmUp, &calm))

	stop := startStorm(s, 20*admissionRate)
	time.Sleep(3 * warmUp)
	profiled := s.profile(*sustain)
	cpu, start := s.cpu(), time.Now()
	s.runFor(*sustain, fleet.pace(messagesPerSecond, 0, &stormy))
	f.addParts("storm.percentOfACore", s.cpu().since(cpu, float64(time.Since(start).Microseconds())/100))
	profiled()
	f.add("storm.arrivalsPerSecond", stop())
	f.add("storm.p99MsCalm", calm.p99)
	f.add("storm.p99Ms", stormy.p99)
	f.add("stormP99OverCalm", stormy.p99/calm.p99)
}

// measureDrain sets a worker that drains a backlog against PostgreSQL filling the same table by itself.
func measureDrain(s *system, f figures) {
	const inFlight = 16
	fleet := s.connectFleet(200)
	defer fleet.disconnect()
	thaw := s.stack.Freeze(partWorker)
	// The worker's last fetch must run out. A record that went to it could come again seconds after the rest.
	time.Sleep(2 * time.Second)
	bursts := int(sustain.Seconds()*50_000)/len(fleet)/inFlight + 1
	must.NoError(s.b, fleet.each(len(fleet), func(i int) (err error) {
		for n := 0; n < bursts && err == nil; n++ {
			err = fleet[i].send(inFlight, smallBytes)
		}
		return err
	}))
	rows, cpu := float64(s.acknowledged.Load()), s.cpu()
	thaw()
	profiled := s.profile(*sustain / 2)
	s.stack.AwaitReport(partWorker, func(r health.Report) bool { return float64(r.Rows) >= rows })
	f.addParts("drain.cpuPerRow", s.cpu().since(cpu, rows))
	f.addMemory("drain.mib", s.memory())
	profiled()
	s.settle()
	// stored_at is a transaction's start, so the last one's rows fall outside the time.
	drained := s.number(`SELECT count(*) / extract(epoch FROM last - min(stored_at))
		FROM messages, (SELECT max(stored_at) AS last FROM messages) AS l WHERE stored_at < last GROUP BY last`)

	took, cpu := s.refillTable()
	alone := rows / took.Seconds()
	f.add("drain.postgresAloneCPUPerRow", cpu[partPostgres]/rows)
	f.add("drain.rows", rows)
	f.add("drain.rowsPerSecond", drained)
	f.add("drain.postgresAloneRowsPerSecond", alone)
	f.add("drainOverPostgresAlone", drained/alone)
	s.emptyTable()
}

// refillTable times PostgreSQL at its best: the table's rows again, in one binary COPY on each of two connections.
func (s *system) refillTable() (took time.Duration, cpu usage) {
	const columns = "device_id, message_id, topic, received_at, payload, dedup_key"
	ctx := s.b.Context()
	var conns [2]*pgconn.PgConn
	var rows [2]bytes.Buffer
	for half := range conns {
		conns[half] = must.Get(pgconn.Connect(ctx, s.databaseURL))
		defer conns[half].Close(ctx)
		must.Get(conns[half].CopyTo(ctx, &rows[half], fmt.Sprintf(`COPY (SELECT %s FROM messages WHERE hashtext(device_id) & 1 = %d
			ORDER BY stored_at, device_id, received_at) TO STDOUT (FORMAT binary)`, columns, half)))
	}
	s.emptyTable()
	var halves errgroup.Group
	before, start := s.cpu(), time.Now()
	for half, conn := range conns {
		halves.Go(func() error {
			_, err := conn.CopyFrom(ctx, &rows[half], `COPY messages (`+columns+`) FROM STDIN (FORMAT binary)`)
			return err
		})
	}
	must.NoError(s.b, halves.Wait())
	return time.Since(start), s.cpu().since(before, 1)
}
