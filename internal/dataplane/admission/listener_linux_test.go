package admission

import (
	"syscall"
	"testing"

	"github.com/drover-iot/drover/test/must"
)

func TestAnAdmittedConnectionHasTCPKeepAlive(t *testing.T) {
	d := open(t, Policy{ConnectsPerSecond: oneTurn})
	must.NoError(t, d.handshake())
	conn := <-d.admitted
	defer conn.Close()
	raw := must.Get(ArrivalsOf(conn).Conn.(syscall.Conn).SyscallConn())
	must.NoError(t, raw.Control(func(fd uintptr) {
		on := must.Get(syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_KEEPALIVE))
		idle := must.Get(syscall.GetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_KEEPIDLE))
		if on == 0 || idle != int(tcpKeepAlive.Seconds()) {
			t.Errorf("SO_KEEPALIVE is %d, and TCP_KEEPIDLE %d", on, idle)
		}
	}))
}
