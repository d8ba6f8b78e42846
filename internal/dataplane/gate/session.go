package gate

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover-iot/drover/internal/auth/revocation"
	"github.com/drover-iot/drover/internal/dataplane/admission"
	"github.com/drover-iot/drover/internal/dataplane/gate/socket"
	"github.com/drover-iot/drover/internal/dataplane/gate/tlsmemory"
	"github.com/drover-iot/drover/internal/dataplane/presence"
	"github.com/drover-iot/drover/internal/dataplane/tasks"
	"github.com/drover-iot/drover/internal/mqtt/hello"
)

// settleTimeout is how long a closing connection waits for the queue.
const settleTimeout = 5 * time.Second

// cleanDisconnect ends a session with one side's DISCONNECT, which the other gets last of all.
type cleanDisconnect struct {
	to       *link
	packet   []byte
	withWill bool
}

func (cleanDisconnect) Error() string { return "disconnected" }

// session is one device connection and its connection to Mosquitto.
type session struct {
	client
	// credential is how the device proved its id.
	credential revocation.Credential
	broker     *link
	// leftBroker is closed once nothing more will be sent there.
	leftBroker chan struct{}
	// brokerRead is closed once Mosquitto has ended the connection. It is nil if that was never read.
	brokerRead  chan struct{}
	stopPinging func()
	// clientID is the one that Mosquitto knows, and claimed is when it was taken. Gate.devices guards them.
	clientID string
	claimed  time.Time
	// serial tells this connection from every other, on any gate.
	serial   uint64
	commands commandSender

	outflight outflight
	arrivals  *admission.Arrivals
	// hello, state and the will are set before connected is, which is once the device has had its CONNACK.
	hello     hello.Hello
	state     *sessionState
	hasWill   bool
	will      *ingestWill
	connected atomic.Bool
	// handedOver ends the wait for the queue, for the sake of a connection that has replaced this one.
	handedOver atomic.Bool

	meter meter
	// recorded is nil until the device is in.
	recorded *presence.Connection

	permissions atomic.Pointer[permissions]
	// progress is signalled when inflight shrinks.
	progress chan struct{}

	mu       sync.Mutex
	inflight inflight
	resends  resends
	copies   copies
	// subscribing holds, by packet id, the SUBSCRIBEs that await Mosquitto's answer.
	subscribing map[uint16]subscribing
}

func (g *Gate) serveDevice(conn *tls.Conn) {
	arrivals := admission.ArrivalsOf(conn)
	arrivals.Conn = socket.Adopt(arrivals.Conn)
	s := &session{client: newClient(g, conn), serial: rand.Uint64(), arrivals: arrivals, progress: make(chan struct{}, 1), leftBroker: make(chan struct{})}
	err := s.connect()
	s.recordConnect(err)
	if err != nil {
		s.refuse(err)
		s.close()
		return
	}
	s.brokerRead, s.stopPinging = make(chan struct{}), feedKeepAlive(s.broker)
	s.startCommands()
	tlsmemory.ForgetHandshake(conn)
	s.peer.parkWhenIdle(arrivals.Conn, conn, s.runDeviceReader)
	s.broker.parkWhenIdle(s.broker.conn, nil, s.runBrokerReader)
	tasks.Go(s.runBrokerReader)
	s.runDeviceReader()
}

// runDeviceReader and runBrokerReader run until their link parks or ends, so no state of the session's is on their stacks.
func (s *session) runDeviceReader() {
	if cause := s.readPackets(s.handle); !errors.Is(cause, errParked) {
		s.peer.stayAwake()
		s.end(cause)
		s.close()
	}
}

func (s *session) runBrokerReader() {
	if cause := s.readBroker(); !errors.Is(cause, errParked) {
		s.broker.stayAwake()
		s.loseBroker(cause)
	}
}

// close gives back all that a connection holds, whether or not it was accepted.
func (s *session) close() {
	s.leaveBroker()
	s.leaveLimits()
	s.hangUp()
	s.gate.devices.remove(s)
}

// end gives both sides what they are still owed.
func (s *session) end(cause error) {
	s.recordEnd(cause)
	defer s.stopCommands()
	defer s.stopPinging()
	last := s.settleWill(cause)
	ctx, cancel := context.WithTimeout(context.Background(), settleTimeout)
	defer cancel()
	// Past the timeout, the device sends the rest again.
	_ = s.awaitInflight(ctx, func(f *inflight) bool { return f.empty() || s.handedOver.Load() })

	s.broker.post(last, nil)
	if bye, ok := errors.AsType[cleanDisconnect](cause); ok && bye.to == s.peer {
		s.peer.post(bye.packet, nil)
	}
	s.sayWhen(cause)
	s.sayWhy(cause)
}

// loseBroker is for when nothing more of Mosquitto's will be passed on.
func (s *session) loseBroker(cause error) {
	defer close(s.brokerRead)
	s.stop(cause)
	s.mu.Lock()
	s.inflight.abandonBroker()
	s.mu.Unlock()
	s.settle()
	s.drainBroker()
}

// leaveBroker sends Mosquitto what is posted, and closes that connection.
func (s *session) leaveBroker() {
	defer close(s.leftBroker)
	if s.broker == nil {
		return
	}
	if s.state != nil {
		defer s.gate.sessions.detach(s)
	}
	defer s.broker.close()
	defer time.AfterFunc(lingerTimeout, s.broker.close).Stop()
	// Mosquitto stops reading at the first answer that it cannot write, so it must close first.
	if s.broker.send(nil) == nil && s.broker.closeWrite() == nil && s.brokerRead != nil {
		select {
		case <-s.brokerRead:
		case <-time.After(lingerTimeout):
		}
	}
}
