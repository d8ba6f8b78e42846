// Package process runs a pipeline's parts as processes on this machine.
package process

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover-iot/drover/internal/pause"
)

const (
	restartDelay = 250 * time.Millisecond
	// stopTimeout is how long a process has between being asked to stop and being killed.
	stopTimeout = 15 * time.Second
)

// Process is a program to keep running.
type Process struct {
	// Command makes a new command for each start.
	Command func(context.Context) *exec.Cmd
	// StopSignal asks the program to stop.
	StopSignal os.Signal
	LogFile    string
	PIDFile    string
	// Died, if not nil, is told of each exit that was not asked for.
	Died func(error)
}

// Supervise starts the process, and starts it again whenever it dies. The function
// that it returns stops the process and waits for it.
func Supervise(p Process) (stop func(), err error) {
	log, err := os.OpenFile(p.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer log.Close()
		defer os.Remove(p.PIDFile)
		// Linux ties a child's parent-death signal to the thread that started it.
		runtime.LockOSThread()
		for {
			if err := p.runOnce(ctx, log); ctx.Err() == nil && p.Died != nil {
				p.Died(err)
			}
			if !pause.For(ctx, restartDelay) {
				return
			}
		}
	}()
	return func() { cancel(); <-done }, nil
}

func (p Process) runOnce(ctx context.Context, log *os.File) error {
	command := p.Command(ctx)
	command.Stdout, command.Stderr = log, log
	command.Cancel = func() error { return command.Process.Signal(p.StopSignal) }
	command.WaitDelay = stopTimeout
	detach(command)
	if err := command.Start(); err != nil {
		return err
	}
	if err := WriteFile(p.PIDFile, []byte(strconv.Itoa(command.Process.Pid)+"\n")); err != nil {
		fmt.Fprintln(log, err)
	}
	return command.Wait()
}

// WriteFile replaces a private file in one step, and makes its directory if need be.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	unfinished := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	if err := os.WriteFile(unfinished, data, 0o600); err != nil {
		return err
	}
	return os.Rename(unfinished, path)
}

// FreePorts returns a loopback port for each preferred one: the same if it is free, else another.
func FreePorts(preferred ...int) ([]int, error) {
	ports := make([]int, len(preferred))
	for i, port := range preferred {
		listener, err := net.Listen("tcp", Address(cmp.Or(port, randomPort())))
		for tries := 0; err != nil && tries < 100; tries++ {
			listener, err = net.Listen("tcp", Address(randomPort()))
		}
		if err != nil {
			return nil, err
		}
		defer listener.Close() // held until all are chosen, so that none is chosen twice
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}

// randomPort is below the range that the kernel hands out, from which any program could get the port before its
// owner listens, or while that restarts. For the same reason a process goes through the whole range before it repeats one.
func randomPort() int {
	const lowest = 12000
	order := portOrder()
	return lowest + order[portsDrawn.Add(1)%int64(len(order))]
}

var (
	portOrder  = sync.OnceValue(func() []int { return rand.Perm(18000) })
	portsDrawn atomic.Int64
)

// Host is where every local process listens.
const Host = "127.0.0.1"

// Address is a loopback port as host:port.
func Address(port int) string { return net.JoinHostPort(Host, strconv.Itoa(port)) }

// Packages put servers in these places, which PATH often lacks.
var serverDirs = []string{
	"/usr/sbin", "/usr/local/sbin", "/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin",
	"/opt/homebrew/sbin", "/opt/homebrew/opt/postgresql*/bin",
}

// findProgram returns the real path of a program, so that its siblings are beside it.
func findProgram(name, product string) (string, error) {
	candidates := []string{name}
	for _, dir := range serverDirs {
		matches, _ := filepath.Glob(filepath.Join(dir, name)) // the patterns are well-formed
		slices.Reverse(matches)                               // newest version first
		candidates = append(candidates, matches...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.EvalSymlinks(path)
		}
	}
	return "", fmt.Errorf("%s is not on PATH: install %s", name, product)
}
