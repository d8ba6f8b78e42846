//go:build bench

package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/mqtt/packet"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/stack"
)

// BenchmarkOneDeviceAgainstTheRest floods a pipeline with 200 kB messages from one device, and times another's.
func BenchmarkOneDeviceAgainstTheRest(b *testing.B) {
	const ackTarget, rowTarget = time.Second, 10 * time.Second
	s := stack.Start(b, "")
	ctx, cancel := context.WithTimeout(b.Context(), *sustain)
	defer cancel()
	flooder := must.Get(connect(ctx, s.Address(), "flooder", s.DeviceTLS("flooder")))
	light := must.Get(connect(ctx, s.Address(), "light", s.DeviceTLS("light")))
	defer light.conn.Close()
	defer flooder.conn.Close()
	context.AfterFunc(ctx, func() { _ = flooder.conn.SetDeadline(time.Now()) })

	var group sync.WaitGroup
	var flooded atomic.Int64
	group.Go(func() {
		noise := make([]byte, 100_000) // which the database cannot compress away
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		wire := packet.Publish{Topic: flooder.topic, Payload: fmt.Appendf(nil, `{"image":"%x"}`, noise)}.Encode(packet.V5)
		for n, err := 0, error(nil); err == nil; flooded.Add(int64(n)) {
			n, err = flooder.conn.Write(wire)
		}
	})

	var sent []time.Time
	var slowestAck, latestRow time.Duration
	for rows := 0; ctx.Err() == nil || rows < len(sent); time.Sleep(200 * time.Millisecond) {
		if ctx.Err() == nil {
			sent = append(sent, time.Now())
			must.NoError(b, light.send(1, smallBytes))
			slowestAck = max(slowestAck, time.Since(sent[len(sent)-1]))
		}
		latestRow = max(latestRow, time.Since(sent[rows]))
		if latestRow > 10*rowTarget {
			break
		}
		must.NoError(b, s.Query(`SELECT count(*) FROM messages WHERE device_id = 'light'`, nil, &rows))
	}
	group.Wait()
	b.ReportMetric(float64(flooded.Load())/1e6/sustain.Seconds(), "flood-MB/s")
	b.ReportMetric(slowestAck.Seconds(), "slowest-ack-s")
	b.ReportMetric(latestRow.Seconds(), "latest-row-s")
	if slowestAck > ackTarget || latestRow > rowTarget {
		b.Errorf("an acknowledgement took %s and a row %s; the targets are %s and %s", slowestAck, latestRow, ackTarget, rowTarget)
	}
}
