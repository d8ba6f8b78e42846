//go:build bench

package gate

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"golang.org/x/sync/errgroup"

	"github.com/drover-iot/drover/internal/auth/pki"
	"github.com/drover-iot/drover/internal/auth/revocation"
	"github.com/drover-iot/drover/internal/auth/servertls"
	"github.com/drover-iot/drover/internal/dataplane/gate/exchange"
	"github.com/drover-iot/drover/internal/dataplane/presence"
	"github.com/drover-iot/drover/internal/dataplane/queue/jetstream"
	"github.com/drover-iot/drover/internal/dataplane/queue/managed"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/internal/dev/process/processtest"
	"github.com/drover-iot/drover/internal/mqtt/packet"
	"github.com/drover-iot/drover/test/must"
)

var connections = flag.Int("connections", 100_000, "connections that BenchmarkScale ends with")

// crowd is one gate with real TLS, admission and sessions, and a real command store in the same process.
// Its connections are in memory. Mosquitto, the queue and the worker that takes its reports are fakes.
type crowd struct {
	b        *testing.B
	gate     *Gate
	listener *memoryListener
	ca       *pki.Authority
	server   servertls.Certificates
	pipeline settings.Pipeline
	config   atomic.Pointer[Config]
	revoked  atomic.Pointer[revocation.List]
	size     int
	// first is the oldest device, and the only one that keeps its own end of TLS.
	first *tls.Conn
}

// BenchmarkScale grows a gate a hundredfold, and measures at each size what must not grow with it.
func BenchmarkScale(b *testing.B) {
	c := startCrowd(b)
	rows := []string{
		"Connections", "---", "CPU for a new connection in µs, both ends and the command store", "Live heap and stacks for a connection, bytes", "Goroutines",
		"CPU while idle, ms a second", "A scrape and a health report, ms", "After the command watch breaks: most goroutines",
		"The same: CPU, ms a second", "The same: ms until a command arrives", "CPU to enforce a new revocation list, ms",
	}
	for _, size := range []int{*connections / 100, *connections / 10, *connections} {
		added, memory, cpu := float64(size-c.size), liveMemory(), cpuTime()
		c.grow(size)
		perConnect := float64((cpuTime() - cpu).Microseconds()) / added
		perConnection := (liveMemory() - memory) / added
		idle, scrape := c.idle()
		calm := runtime.NumGoroutine()
		most, busy, delay := c.breakWatch()
		if most > calm+10*catchUpSessions {
			b.Errorf("with %d connections, a break in the watch took the goroutines from %d to %d", size, calm, most)
		}
		for i, cell := range []string{
			fmt.Sprint(size), "---", fmt.Sprintf("%.0f", perConnect), fmt.Sprintf("%.0f", perConnection), fmt.Sprint(calm),
			ms(idle), ms(scrape), fmt.Sprint(most), ms(busy), ms(delay), ms(c.revokeAnother()),
		} {
			rows[i] += " | " + cell
		}
		if held := c.gate.devices.connections(); held != size {
			b.Fatalf("the gate holds %d of %d connections", held, size)
		}
	}
	fmt.Printf("\n| %s |\n\n", strings.Join(rows, " |\n| "))
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f", d.Seconds()*1000) }

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveMemory() float64 {
	runtime.GC()
	// A second collection empties the pools. Left to itself, the runtime would give the free pages back during the idle time.
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

func startCrowd(b *testing.B) *crowd {
	// It runs until the process ends: a drain would take longer than the measurement.
	ctx := context.Background()
	store := managed.Options{Name: "q", DataDir: b.TempDir(), Listen: process.Address(processtest.Port(b)), Password: natsPassword}
	go must.Get(managed.New(store)).Run(b.Context()) //nolint:errcheck // the gate reports a store that is away
	c := &crowd{b: b, listener: newMemoryListener(), ca: must.Get(pki.NewAuthority("scale", time.Now())), pipeline: settings.Pipeline{
		Gate:     settings.Gate{ConnectsPerSecond: 1e6, MaxPacketBytes: 256 << 10, Replicas: 2},
		Topics:   settings.Topics{Device: []string{"devices/{id}/#"}, Ingest: []string{"devices/+/telemetry/#"}, Commands: []string{"devices/{id}/commands/#"}},
		Exchange: &settings.Exchange{Server: settings.JetStream{URL: store.Listen, Replicas: 1, VolumeBytes: 1 << 30}},
	}}
	server := must.Get(c.ca.IssueServer([]string{process.Host}, time.Now()))
	c.server = servertls.Certificates{must.Get(tls.X509KeyPair(server.Cert, server.Key))}
	c.revoked.Store(new(must.Get(revocation.New(nil, nil))))
	c.reload()
	c.gate = New(Options{Config: c.config.Load, Queue: &fakeQueue{}, OpenExchange: func() (*exchange.Exchange, error) {
		conn := must.Get(jetstream.Connect(store.Listen, func() string { return natsPassword }))
		return exchange.New(conn, func() settings.JetStream { return c.pipeline.Exchange.Server })
	}})
	c.gate.dialSocket = dialFakeMosquitto
	go c.gate.Run(ctx, c.listener, newMemoryListener())
	go (&balancer{gate: c.gate}).run(ctx)
	go c.gate.RecordExpiries(ctx, func() bool { return true })
	reporter := c.gate.Reporter()
	reporter.Enabled = func() bool { return true }
	reporter.Send = func(context.Context, presence.Report) (presence.Answer, error) { return presence.Answer{}, nil }
	go reporter.Run(ctx)
	processtest.Eventually(b, func() error {
		if c.gate.exchange.Load() == nil {
			return errExchangeStarting
		}
		return c.gate.exchange.Load().trouble()
	})
	return c
}

func (c *crowd) reload() {
	c.config.Store(new(must.Get(newConfig(c.pipeline, credentials{server: c.server, authorities: c.ca.Cert, revoked: c.revoked.Load}))))
}

func (c *crowd) grow(size int) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := c.size; i < size; i++ {
		group.Go(func() error {
			conn, err := c.connect(fmt.Sprint("device-", i))
			if i == 0 {
				c.first = conn
			}
			return err
		})
	}
	must.NoError(c.b, group.Wait())
	c.size = size
	// An empty peer keeps the balancer searching, in vain, since every device has a will.
	c.gate.peerLoads.Store(&peerLoads{ready: 1, total: size, rate: 1000})
	processtest.Eventually(c.b, func() error {
		for _, s := range c.gate.devices.all() {
			s.commands.mu.Lock()
			running := s.commands.running
			s.commands.mu.Unlock()
			if running {
				return errors.New("a session still looks for its commands")
			}
		}
		return nil
	})
}

// connect has a device with a will subscribe to its commands and send a message.
func (c *crowd) connect(id string) (*tls.Conn, error) {
	pair := must.Get(c.ca.IssueDevice(id, time.Now(), 24*time.Hour))
	conn := tls.Client(c.listener.dial(), &tls.Config{
		Certificates: []tls.Certificate{must.Get(tls.X509KeyPair(pair.Cert, pair.Key))}, CurvePreferences: []tls.CurveID{tls.X25519},
		InsecureSkipVerify: true, // the device's checks are not what is measured
	})
	for _, request := range []packets.Packet{
		connectPacket("c", will("devices/"+id+"/status"), func(p *packets.Connect) { p.KeepAlive = 3600 }),
		&packets.Subscribe{PacketID: 1, Properties: &packets.Properties{}, Subscriptions: []packets.SubOptions{{Topic: "devices/" + id + "/commands/#", QoS: 1}}},
		publish("devices/"+id+"/telemetry", 1, 2, "{}"),
	} {
		if _, err := request.WriteTo(conn); err != nil {
			return nil, err
		}
		if _, err := packets.ReadPacket(conn); err != nil {
			return nil, err
		}
		c.forgetStored()
	}
	return conn, nil
}

func (c *crowd) forgetStored() {
	q := c.gate.spool.producer.(*fakeQueue)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.messages = nil
}

// idle has a scrape, a health report and a new configuration each second, beside the gate's own periodic work.
func (c *crowd) idle() (cpuPerSecond, scrape time.Duration) {
	const seconds = 20
	cpu := cpuTime()
	for range seconds {
		before := cpuTime()
		must.Get(c.gate.Metrics().Gather())
		if check, failing := c.gate.Report(c.b.Context()).FirstProblem(); failing {
			c.b.Fatal(check.Problem)
		}
		scrape += (cpuTime() - before) / seconds
		c.reload()
		time.Sleep(time.Second)
	}
	return (cpuTime() - cpu) / seconds, scrape
}

// breakWatch cuts the gate's connection to the store, and sends a command as soon as that is back.
func (c *crowd) breakWatch() (mostGoroutines int, cpuPerSecond, delay time.Duration) {
	e, name := c.gate.exchange.Load(), fmt.Sprint("devices/device-0/commands/", c.size)
	cpu, start := cpuTime(), time.Now()
	must.NoError(c.b, e.Conn().ForceReconnect())
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		for ; time.Since(start) < 5*time.Second; time.Sleep(10 * time.Millisecond) {
			mostGoroutines = max(mostGoroutines, runtime.NumGoroutine())
		}
	}()
	command := exchange.Command{Device: "device-0", Topic: name, Packet: packet.Publish{Topic: name}.AtMostOnce(packet.V5), Key: name, Lifetime: time.Hour}
	processtest.Eventually(c.b, func() error { return e.Put(c.b.Context(), command) })
	stored := time.Now()
	must.NoError(c.b, c.first.SetDeadline(stored.Add(processtest.Patience)))
	got := must.Get(packets.ReadPacket(c.first)).Content.(*packets.Publish)
	delay = time.Since(stored)
	if got.Topic != name {
		c.b.Fatalf("got a command on %s, want %s", got.Topic, name)
	}
	must.Get((&packets.Puback{PacketID: got.PacketID}).WriteTo(c.first))
	<-watched
	return mostGoroutines, time.Duration(float64(cpuTime()-cpu) / time.Since(start).Seconds()), delay
}

// revokeAnother is the one job that has to look at every connection.
func (c *crowd) revokeAnother() time.Duration {
	list := must.Get(revocation.New(must.Get(revocation.ParseEntries(fmt.Sprint("stranger-", c.size))), nil))
	cpu := cpuTime()
	c.revoked.Store(&list)
	c.gate.closeRevoked()
	return cpuTime() - cpu
}
