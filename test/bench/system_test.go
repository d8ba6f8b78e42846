//go:build bench

package bench

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"

	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/internal/dev/process/processtest"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/stack"
)

const (
	partGate      = "gate"
	partMosquitto = "mosquitto"
	partQueue     = "queue"
	partWorker    = "worker"
	partPostgres  = "postgres"
	partLoad      = "loadGenerator"
)

// system is what is measured: Drover or a peer, with a PostgreSQL of its own.
type system struct {
	b   *testing.B
	dir string
	// label names the system and the case that is running.
	label string
	// addresses are those for devices, which spread evenly over them.
	addresses      []string
	backendAddress string
	backendTLS     *tls.Config
	databaseURL    string
	database       *pgx.Conn
	// parts names the part that each process belongs to.
	parts map[int]string
	// acknowledged counts the devices' PUBACKs since the table was last emptied.
	acknowledged atomic.Int64
	// lossless is set if every acknowledged message must become a row.
	lossless bool

	// The rest is for Drover alone.
	stack *stack.Stack
	// admins has the admin address of one process of each part.
	admins map[string]string
}

func newSystem(b *testing.B) *system {
	return &system{b: b, dir: b.TempDir(), parts: map[int]string{}, admins: map[string]string{}}
}

func (s *system) freeAddress() string { return process.Address(processtest.Port(s.b)) }

func (s *system) writeFile(name, format string, arguments ...any) (path string) {
	path = filepath.Join(s.dir, name)
	must.NoError(s.b, process.WriteFile(path, fmt.Appendf(nil, format, arguments...)))
	return path
}

func (s *system) run(part string, arguments ...string) {
	s.supervise(part, process.Process{StopSignal: syscall.SIGKILL, Command: func(ctx context.Context) *exec.Cmd {
		command := exec.CommandContext(ctx, arguments[0], arguments[1:]...)
		command.Dir = s.dir
		return command
	}})
}

func (s *system) supervise(part string, proc process.Process) {
	name := filepath.Join(s.dir, fmt.Sprint(part, "-", len(s.parts)))
	proc.LogFile, proc.PIDFile = name+".log", name+".pid"
	proc.Died = func(err error) { s.b.Errorf("the %s ended: %v", part, err) }
	stop := must.Get(process.Supervise(proc))
	s.b.Cleanup(func() {
		stop()
		if s.b.Failed() {
			log, _ := os.ReadFile(proc.LogFile) // empty says enough
			fmt.Printf("%s:\n%s\n", part, log[max(0, len(log)-2000):])
		}
	})
	processtest.Eventually(s.b, func() error {
		text, err := os.ReadFile(proc.PIDFile)
		if err == nil {
			s.parts[must.Get(strconv.Atoi(strings.TrimSpace(string(text))))] = part
		}
		return err
	})
}

func (s *system) startPostgres() {
	port := processtest.Port(s.b)
	s.supervise(partPostgres, must.Get(process.Postgres(s.b.Context(), filepath.Join(s.dir, partPostgres), port, "bench")))
	s.openDatabase(process.PostgresURL(port, "bench"))
}

func (s *system) openDatabase(url string) {
	s.databaseURL = url
	processtest.Eventually(s.b, func() (err error) {
		s.database, err = pgx.Connect(s.b.Context(), url)
		return err
	})
	s.b.Cleanup(func() { _ = s.database.Close(context.Background()) })
	// Parallel workers would charge the benchmark's own queries to the system, most of all to one that stores late.
	s.exec(`SET max_parallel_workers_per_gather = 0`)
}

func (s *system) exec(sql string) {
	_, err := s.database.Exec(s.b.Context(), sql)
	must.NoError(s.b, err)
}

func (s *system) number(sql string, arguments ...any) (n float64) {
	must.NoError(s.b, s.database.QueryRow(s.b.Context(), sql, arguments...).Scan(&n))
	return n
}

// settle waits until what was acknowledged is stored, and returns how many messages never were.
func (s *system) settle() (lost float64) {
	patience := 3 * time.Second
	if s.lossless {
		patience = processtest.Patience
	}
	acknowledged := float64(s.acknowledged.Load())
	for rows, grew := 0.0, time.Now(); ; time.Sleep(250 * time.Millisecond) {
		if now := s.number(`SELECT count(*) FROM messages`); now > rows {
			rows, grew = now, time.Now()
		}
		if rows < acknowledged && time.Since(grew) < patience {
			continue
		}
		if s.lossless && rows != acknowledged {
			s.b.Fatalf("%.0f messages were acknowledged, and there are %.0f rows", acknowledged, rows)
		}
		return max(0, acknowledged-rows)
	}
}

// emptyTable lets each case start alike, with no rows and nothing left to write out.
func (s *system) emptyTable() {
	s.exec(`TRUNCATE messages; CHECKPOINT`)
	s.acknowledged.Store(0)
}

// usage is a figure for each part.
type usage map[string]float64

// without adds up all parts but the given ones.
func (u usage) without(parts ...string) (sum float64) {
	for part, value := range u {
		if !slices.Contains(parts, part) {
			sum += value
		}
	}
	return sum
}

// since returns the growth from before, divided by n.
func (u usage) since(before usage, n float64) usage {
	growth := usage{}
	for part, value := range u {
		growth[part] = (value - before[part]) / n
	}
	return growth
}

// byPart adds up a figure over each part's processes and their children.
func (s *system) byPart(figure func(procfs.ProcStat) float64) usage {
	sums := usage{}
	for _, process := range must.Get(procfs.AllProcs()) {
		stat, err := process.Stat()
		if err != nil {
			continue // it has ended
		}
		if stat.PID == int(s.database.PgConn().PID()) {
			continue // it serves the benchmark's own queries
		}
		if stat.PID == os.Getpid() {
			sums[partLoad] = figure(stat)
		}
		for pid, part := range s.parts {
			if stat.PID == pid || stat.PPID == pid {
				sums[part] += figure(stat)
			}
		}
	}
	return sums
}

// cpu is in microseconds, user and system together. It includes children that have ended, such as PostgreSQL's.
func (s *system) cpu() usage {
	const microsPerTick = 10_000
	return s.byPart(func(stat procfs.ProcStat) float64 {
		return float64(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * microsPerTick
	})
}

// memory is resident bytes.
func (s *system) memory() usage {
	return s.byPart(func(stat procfs.ProcStat) float64 { return float64(stat.ResidentMemory()) })
}
