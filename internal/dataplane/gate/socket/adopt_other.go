//go:build !linux

package socket

import "net"

// Adopt leaves the connection as it is, except on Linux.
func Adopt(conn net.Conn) net.Conn { return conn }
