package socket

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/drover-iot/drover/internal/dataplane/tasks"
)

// poller is the process's epoll instance. It is edge-triggered, so a socket is registered once.
type poller struct {
	fd int

	mu    sync.Mutex
	conns []*conn // by descriptor
}

var shared = sync.OnceValues(func() (*poller, error) {
	p, err := startPoller()
	if err != nil {
		slog.Warn("idle connections will keep their goroutines", "error", err)
	}
	return p, err
})

// Adopt moves a socket from Go's poller to this one, and returns a Parker. Nobody may be using
// the connection, and its deadlines are lost. One that cannot be moved is returned as it is.
func Adopt(from net.Conn) net.Conn {
	socket, isSocket := from.(syscall.Conn)
	p, err := shared()
	if !isSocket || err != nil {
		return from
	}
	fd, err := duplicate(socket)
	if err != nil {
		return from
	}
	c := newConn(p, fd, from.LocalAddr(), from.RemoteAddr())
	if err := p.add(c); err != nil {
		_ = c.Close()
		return from
	}
	_ = from.Close() // the duplicate keeps the socket open
	return c
}

func duplicate(socket syscall.Conn) (fd int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, cmp.Or(closed, err)
}

func startPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	// Go's poller waits for this one, so that no thread is blocked in it.
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	raw, err := os.NewFile(uintptr(fd), "epoll").SyscallConn()
	if err != nil {
		return nil, err
	}
	p := &poller{fd: fd}
	go func() {
		events := make([]unix.EpollEvent, 256)
		// Only a bad argument fails, and every connection would be deaf.
		panic(raw.Read(func(uintptr) bool {
			p.dispatch(events)
			return false
		}))
	}()
	return p, nil
}

func (p *poller) add(c *conn) error {
	p.mu.Lock()
	if missing := c.fd + 1 - len(p.conns); missing > 0 {
		p.conns = append(p.conns, make([]*conn, missing)...)
	}
	p.conns[c.fd] = c
	p.mu.Unlock()
	return unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, c.fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: int32(c.fd)})
}

// forget must come before the descriptor is closed, after which it may be another connection's.
// That one may then get an event that was not its own, which costs it a system call.
func (p *poller) forget(fd int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[fd] = nil
}

// dispatch returns when there are no more events.
func (p *poller) dispatch(events []unix.EpollEvent) {
	for {
		n, err := unix.EpollWait(p.fd, events, 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			panic(err)
		}
		p.mu.Lock()
		for _, event := range events[:n] {
			if c, what := p.conns[event.Fd], event.Events; c != nil {
				tasks.Go(func() { c.notice(what) })
			}
		}
		p.mu.Unlock()
		if n < len(events) {
			return
		}
	}
}
