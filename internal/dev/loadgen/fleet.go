// Package loadgen runs many real agents in one process, and measures what becomes of them and of
// their messages.
package loadgen

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/drover-iot/drover/agent"
	"github.com/drover-iot/drover/internal/dev/ledger"
	"github.com/drover-iot/drover/internal/pause"
)

// outboxBytes holds about 6,000 readings, and bounds a fleet's memory in a long outage.
const outboxBytes = 1 << 20

// Options describe a fleet.
type Options struct {
	Devices int
	// NoTurns of them take no turns, like firmware from before there were any.
	NoTurns int
	// Prefix and a number make a device's id.
	Prefix string
	// Interval is the time between one device's messages. With 0 it sends none.
	Interval time.Duration
	// KeepAlive is MQTT's. 0 is the agent's default.
	KeepAlive time.Duration
	// Policy is a policy.json.
	Policy      []byte
	Credentials func(id string) (agent.Credentials, error)
	Topic       func(id string) (string, error)
	// Dial may be nil.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Drill may be nil.
	Drill *Drill
	// Observe, if not nil, hears each device's statuses. Devices count from 0, those without turns first.
	Observe func(device int, status agent.Status)
}

// Fleet is a set of running devices.
type Fleet struct {
	devices []*device
	census  *census
	ledger  ledger.Ledger
}

// Start makes every credential first, so that the devices boot together unless a drill spaces them.
// They keep their state in memory: thousands of files and syncs would measure this machine's disk.
func Start(ctx context.Context, o Options) (*Fleet, error) {
	var bootGap time.Duration
	if o.Drill != nil {
		o.Drill.breaker = newBreaker(o.Dial)
		o.Dial, bootGap = o.Drill.breaker.dial, o.Drill.bootGap()
	}
	devices, configs := make([]*device, o.Devices), make([]agent.Config, o.Devices)
	for i := range devices {
		id := fmt.Sprintf("%s%d", o.Prefix, i+1)
		credentials, err := o.Credentials(id)
		if err != nil {
			return nil, err
		}
		topic, err := o.Topic(id)
		if err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		devices[i] = &device{id: id, topic: topic, interval: o.Interval, drill: o.Drill}
		if o.Observe != nil {
			devices[i].observe = func(status agent.Status) { o.Observe(i, status) }
		}
		configs[i] = agent.Config{
			InMemory: true, Credentials: credentials, Policy: o.Policy, OutboxBytes: outboxBytes,
			Dial: o.Dial, KeepAlive: o.KeepAlive, IgnoreTurns: i < o.NoTurns,
		}
	}
	began := time.Now()
	f := &Fleet{census: newCensus(o.Devices, func() time.Duration { return time.Since(began) })}
	for i, d := range devices {
		if bootGap > 0 && !pause.For(ctx, time.Until(began.Add(time.Duration(i)*bootGap))) {
			f.Close()
			return nil, ctx.Err()
		}
		d.ledger = &f.ledger
		if err := d.start(configs[i], f.census); err != nil {
			f.Close()
			return nil, err
		}
		f.devices = append(f.devices, d)
	}
	return f, nil
}

// Progress is the fleet at this moment.
func (f *Fleet) Progress() Progress { return f.census.progress() }

// Drain stops the readings, and waits until the last have been answered or ctx ends.
func (f *Fleet) Drain(ctx context.Context) {
	for _, d := range f.devices {
		d.silent.Store(true)
	}
	for _, d := range f.devices {
		d.flush(ctx)
	}
}

// Close disconnects every device, which counts as no outage.
func (f *Fleet) Close() {
	f.census.close()
	var closing sync.WaitGroup
	for _, d := range f.devices {
		d.silent.Store(true)
		closing.Go(func() { _ = d.agent.Close() }) // memory cannot fail to close
	}
	closing.Wait()
}
