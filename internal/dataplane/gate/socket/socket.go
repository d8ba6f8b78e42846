// Package socket lets a connection wait for bytes without a goroutine, which Go's own poller cannot.
package socket

import "net"

// Parker is a connection whose reader can leave while there is nothing to read.
// Only that reader may call these methods.
type Parker interface {
	net.Conn
	// SetWait(false) makes Read return ErrEmpty where it would wait.
	SetWait(wait bool)
	// Park has resume called once, on another goroutine, when a waiting Read would wake: for
	// bytes, the end of the stream, Close or the read deadline. It may call it without cause.
	Park(resume func())
}

// ErrEmpty is temporary, so that crypto/tls keeps what it has of a record and can be read again.
var ErrEmpty net.Error = emptyError{}

type emptyError struct{}

func (emptyError) Error() string   { return "nothing to read yet" }
func (emptyError) Timeout() bool   { return false }
func (emptyError) Temporary() bool { return true }
