package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/drover-iot/drover/internal/dataplane/tasks"
)

// conn is a stream socket. Unlike Go's own, it still reads what had arrived when it found
// its deadline past, so a process that was frozen does not take its peers for silent.
type conn struct {
	// mu is held during each system call, none of which blocks. So no event
	// falls between a call and its conclusion, and no call meets a closed descriptor.
	mu      sync.Mutex
	changed sync.Cond
	fd      int
	closed  bool
	noWait  bool
	// drained means that the last read emptied the socket, and no event has come since.
	drained bool
	// hungUp means that the stream's end may lie behind its bytes, with no event left to tell of it.
	hungUp bool
	// overdue means that a read has found this deadline past. Reading then ends after grace more bytes, however fast the peer sends.
	overdue bool
	grace   int64
	resume  func()

	readDeadline, writeDeadline time.Time
	// The timer is set only for a wait, and only ever moved earlier, so a busy connection leaves it alone.
	timer   *time.Timer
	timerAt time.Time

	poller        *poller
	local, remote net.Addr
}

func newConn(p *poller, fd int, local, remote net.Addr) *conn {
	c := &conn{poller: p, fd: fd, local: local, remote: remote}
	c.changed.L = &c.mu
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closed {
		if !c.overdue && isPast(c.readDeadline) {
			c.overdue, c.drained, c.grace = true, false, c.unread()+1 // one more for the end of the stream
		}
		if !c.drained && (!c.overdue || c.grace > 0) {
			n, err := c.transfer(unix.SYS_RECVFROM, p)
			switch {
			case n > 0 || len(p) == 0:
				c.drained, c.grace = n < len(p) && !c.hungUp, c.grace-int64(n)
				return n, nil
			case err == nil:
				return 0, io.EOF
			case !errors.Is(err, syscall.EAGAIN):
				return 0, c.failure("read", os.NewSyscallError("read", err))
			}
			c.drained = true
		}
		switch {
		case c.overdue:
			return 0, c.failure("read", os.ErrDeadlineExceeded)
		case c.noWait:
			return 0, ErrEmpty
		}
		c.wakeBy(c.readDeadline)
		c.changed.Wait()
	}
	return 0, c.failure("read", net.ErrClosed)
}

// Write is for one writer at a time.
func (c *conn) Write(p []byte) (written int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closed {
		n, err := c.transfer(unix.SYS_SENDTO, p[written:])
		written += n
		switch {
		case err == nil && written == len(p):
			return written, nil
		case err == nil:
		case !errors.Is(err, syscall.EAGAIN):
			return written, c.failure("write", os.NewSyscallError("write", err))
		case isPast(c.writeDeadline):
			return written, c.failure("write", os.ErrDeadlineExceeded)
		default:
			c.wakeBy(c.writeDeadline)
			c.changed.Wait()
		}
	}
	return written, c.failure("write", net.ErrClosed)
}

// transfer receives or sends without telling the scheduler, since the call never blocks.
// Told, it may hand the processor to another thread. Unlike read and write, these calls also skip the kernel's file layer.
func (c *conn) transfer(call uintptr, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(call, uintptr(c.fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func (c *conn) SetWait(wait bool) { c.noWait = !wait }

func (c *conn) Park(resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resume = resume
	c.review()
}

// notice takes an event. A parked reader goes on in the caller's goroutine.
func (c *conn) notice(events uint32) {
	const ended = unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR
	var resume func()
	c.mu.Lock()
	if events&(unix.EPOLLIN|ended) != 0 {
		c.drained, c.hungUp = false, c.hungUp || events&ended != 0
		resume, c.resume = c.resume, nil
	}
	c.changed.Broadcast()
	c.mu.Unlock()
	if resume != nil {
		resume()
	}
}

// review resumes a parked reader that has cause to read, and otherwise sets the timer for it.
func (c *conn) review() {
	switch {
	case c.resume == nil:
	case c.closed || !c.drained || isPast(c.readDeadline):
		tasks.Go(c.resume)
		c.resume = nil
	default:
		c.wakeBy(c.readDeadline)
	}
}

// change runs under the lock, and then has everyone who waits look again.
func (c *conn) change(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Broadcast()
	c.review()
}

func (c *conn) wakeBy(deadline time.Time) {
	if deadline.IsZero() || !c.timerAt.IsZero() && !deadline.Before(c.timerAt) {
		return
	}
	c.timerAt = deadline
	if c.timer == nil {
		c.timer = time.AfterFunc(time.Until(deadline), func() { c.change(func() { c.timerAt = time.Time{} }) })
	} else {
		c.timer.Reset(time.Until(deadline))
	}
}

func isPast(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.change(func() { c.readDeadline, c.overdue = t, c.overdue && t.Equal(c.readDeadline) })
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.change(func() { c.writeDeadline = t })
	return nil
}

func (c *conn) Close() error {
	return c.control("close", func() error {
		c.closed = true
		if c.timer != nil {
			c.timer.Stop()
		}
		c.poller.forget(c.fd)
		return syscall.Close(c.fd)
	})
}

func (c *conn) CloseWrite() error {
	return c.control("close", func() error { return syscall.Shutdown(c.fd, syscall.SHUT_WR) })
}

// Unread is the number of bytes that the kernel holds, or 0 if it does not say.
func (c *conn) Unread() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unread()
}

func (c *conn) unread() int64 {
	if c.closed {
		return 0
	}
	n, _ := unix.IoctlGetUint32(c.fd, unix.SIOCINQ)
	return int64(n)
}

func (c *conn) control(op string, call func() error) error {
	err := net.ErrClosed
	c.change(func() {
		if !c.closed {
			err = call()
		}
	})
	if err != nil {
		return c.failure(op, err)
	}
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) failure(op string, err error) error {
	return &net.OpError{Op: op, Net: c.local.Network(), Source: c.local, Addr: c.remote, Err: err}
}
