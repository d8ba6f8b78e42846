//go:build bench

package bench

import (
	"context"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover-iot/drover/internal/dev/process/processtest"
	"github.com/drover-iot/drover/internal/mqtt/packet"
	"github.com/drover-iot/drover/test/must"
)

type fleet []*device

// scaled applies -scale, within the limit on open files. A gate has two for each device.
func scaled(devices int) int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		panic(err)
	}
	const spare = 200
	return int(min(uint64(max(1, float64(devices)**scale)), (limit.Max-spare)/2))
}

// connectFleet returns devices that have a will and subscribe to their commands.
func (s *system) connectFleet(n int) fleet {
	f, configs := make(fleet, n), fleetTLS(n)
	must.NoError(s.b, f.each(32, func(i int) (err error) {
		if f[i], err = connect(s.b.Context(), s.addresses[i%len(s.addresses)], deviceID(i), configs[i]); err != nil {
			return err
		}
		f[i].acknowledged = &s.acknowledged
		// No case lasts this long, so a server that stops answering fails the run.
		_ = f[i].conn.SetDeadline(time.Now().Add(5*processtest.Patience + 3**sustain))
		return f[i].subscribe("devices/" + deviceID(i) + "/commands/#")
	}))
	return f
}

func (f fleet) each(atOnce int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range f {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// disconnect says goodbye, so that no wills run into the next case.
func (f fleet) disconnect() {
	for _, d := range f {
		_, _ = d.conn.Write(packet.Frame(packet.TypeDisconnect, 0))
		_ = d.conn.Close()
	}
}

// load sends until its context ends, and returns once all that it sent is acknowledged.
type load func(context.Context) error

// pattern is how a device keeps up to inFlight messages on their way, until ctx ends.
type pattern func(d *device, ctx context.Context, inFlight, size int) error

func (f fleet) flood(how pattern, inFlight, size int) load {
	return func(ctx context.Context) error {
		return f.each(len(f), func(i int) error { return how(f[i], ctx, inFlight, size) })
	}
}

// latency is the time to acknowledge, in milliseconds.
type latency struct{ p50, p99 float64 }

// pace sends at an even rate, and times the messages that are due after skip.
func (f fleet) pace(perSecond int, skip time.Duration, result *latency) load {
	return func(ctx context.Context) error {
		gap, start := time.Second/time.Duration(perSecond), time.Now()
		interval, times := gap*time.Duration(len(f)), make([][]time.Duration, len(f))
		err := f.each(len(f), func(i int) (err error) {
			times[i], err = f[i].pace(ctx, start.Add(gap*time.Duration(i)), interval)
			times[i] = times[i][min(len(times[i]), int(skip/interval)):]
			return err
		})
		if all := slices.Sorted(slices.Values(slices.Concat(times...))); len(all) > 0 {
			*result = latency{all[len(all)/2].Seconds() * 1000, all[len(all)*99/100].Seconds() * 1000}
		}
		return err
	}
}

func (s *system) runFor(length time.Duration, send load) {
	ctx, stop := context.WithTimeout(s.b.Context(), length)
	defer stop()
	must.NoError(s.b, send(ctx))
}
