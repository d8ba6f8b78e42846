// Package queueserver runs real Kafka and RabbitMQ servers on loopback, for tests and benchmarks.
package queueserver

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/auth/pki"
	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/test/must"
)

// Password is the one that every server knows. No report may hold it.
const Password = "not-for-reports"

// Installed returns the path that hack/with-tools.sh puts in a variable.
func Installed(t testing.TB, variable string) string {
	path := os.Getenv(variable)
	if path == "" {
		t.Fatalf("%s is not set: run this through make", variable)
	}
	return path
}

// Daemon is a server that is started again when it dies.
type Daemon struct {
	t       testing.TB
	pidFile string
	// Stop ends it for good.
	Stop func()
}

// Start runs a program, with more variables in its environment, until the test ends.
func Start(t testing.TB, env []string, program string, arguments ...string) Daemon {
	dir := t.TempDir()
	p, logFile := Daemon{t: t, pidFile: filepath.Join(dir, "pid")}, filepath.Join(dir, "log")
	stop, err := process.Supervise(process.Process{
		Command: func(ctx context.Context) *exec.Cmd {
			command := exec.CommandContext(ctx, program, arguments...)
			command.Dir, command.Env = dir, append(os.Environ(), env...)
			return command
		},
		StopSignal: syscall.SIGKILL, LogFile: logFile, PIDFile: p.pidFile,
	})
	must.NoError(t, err)
	p.Stop = stop
	t.Cleanup(func() {
		stop()
		if t.Failed() {
			log, _ := os.ReadFile(logFile) // empty says enough
			t.Logf("%s:\n%s", filepath.Base(program), log[max(0, len(log)-2000):])
		}
	})
	return p
}

// Kill ends the server as a crash would.
func (p Daemon) Kill() { p.Signal(syscall.SIGKILL) }

// Signal sends the server a signal.
func (p Daemon) Signal(signal syscall.Signal) { must.NoError(p.t, syscall.Kill(p.PID(), signal)) }

// PID is the id of the server's process.
func (p Daemon) PID() int {
	text, err := os.ReadFile(p.pidFile)
	must.NoError(p.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must.NoError(p.t, err)
	return pid
}

// Certificates are for a server on loopback, and for its client "drover".
type Certificates struct {
	Roots          string
	Server, Client pki.KeyPair
}

// NewCertificates makes them with a CA of their own.
func NewCertificates(t testing.TB) Certificates {
	authority, err := pki.NewAuthority("Queue", time.Now())
	must.NoError(t, err)
	server, err := authority.IssueServer([]string{process.Host}, time.Now())
	must.NoError(t, err)
	client, err := authority.IssueDevice("drover", time.Now(), 24*time.Hour)
	must.NoError(t, err)
	return Certificates{string(authority.Cert), server, client}
}

// WriteFiles writes texts by their names.
func WriteFiles(t testing.TB, dir string, content map[string]string) {
	for name, text := range content {
		must.NoError(t, process.WriteFile(filepath.Join(dir, name), []byte(text)))
	}
}

// FreePorts returns n different loopback ports.
func FreePorts(t testing.TB, n int) []int {
	ports, err := process.FreePorts(make([]int, n)...)
	must.NoError(t, err)
	return ports
}
