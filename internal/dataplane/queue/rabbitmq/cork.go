package rabbitmq

import (
	"bufio"
	"net"
	"sync"
)

// corkedConn can hold writes back. The library flushes each message, which costs both ends a system call.
type corkedConn struct {
	net.Conn

	mu     sync.Mutex // guards the rest
	writer *bufio.Writer
	corked bool
}

func newCorkedConn(conn net.Conn) *corkedConn {
	return &corkedConn{Conn: conn, writer: bufio.NewWriterSize(conn, 64<<10)}
}

func (c *corkedConn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.corked {
		return c.writer.Write(data)
	}
	return c.Conn.Write(data)
}

// together sends what f writes in few pieces. f must not wait for an answer.
func (c *corkedConn) together(f func() error) error {
	c.mu.Lock()
	c.corked = true
	c.mu.Unlock()
	err := f()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = false
	if unsent := c.writer.Flush(); err == nil {
		return unsent
	}
	return err
}
