//go:build bench

package bench

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/drover-iot/drover/internal/auth/pki"
	"github.com/drover-iot/drover/test/must"
)

const stormVariable = "DROVER_BENCH_STORM"

type stormOrder struct {
	Address   string
	Root      []byte
	Peers     []pki.KeyPair
	PerSecond int
}

func stormID(i int) string { return fmt.Sprint("storm-", i) }

// startStorm has peers arrive until stop, which returns the rate that they reached. They run in a
// process of their own at low priority, since real ones take no processor from the broker or the stopwatch.
func startStorm(s *system, perSecond int) (stop func() float64) {
	b, order := s.b, stormOrder{Address: s.addresses[0], Root: serverCA().Cert, PerSecond: perSecond}
	for i := range 1000 {
		order.Peers = append(order.Peers, must.Get(deviceCA().IssueDevice(stormID(i), time.Now(), time.Hour)))
	}
	self, err := os.Executable()
	must.NoError(b, err)
	command := exec.CommandContext(b.Context(), "nice", "-n", "19", self)
	command.Env, command.Stderr = append(os.Environ(), stormVariable+"=1"), os.Stderr
	orders, err := command.StdinPipe()
	must.NoError(b, err)
	results, err := command.StdoutPipe()
	must.NoError(b, err)
	must.NoError(b, command.Start())
	must.NoError(b, json.NewEncoder(orders).Encode(order))
	return func() (reached float64) {
		must.NoError(b, orders.Close())
		must.NoError(b, json.NewDecoder(results).Decode(&reached))
		must.NoError(b, command.Wait())
		return reached
	}
}

// runStorm follows one order until its input ends.
func runStorm(in io.Reader, out io.Writer) error {
	orders := bufio.NewReader(in)
	var order stormOrder
	if err := json.NewDecoder(orders).Decode(&order); err != nil {
		return err
	}
	var configs []*tls.Config
	for _, pair := range order.Peers {
		configs = append(configs, tlsConfig(pair, order.Root))
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, orders) // any end will do
		stop()
	}()
	// Only those count that the gate has let in or turned away, since a starved process still keeps its timetable.
	var arrivals atomic.Int64
	start := time.Now()
	for n := 0; ctx.Err() == nil; n++ {
		time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / time.Duration(order.PerSecond))))
		i := n % len(configs)
		go func() {
			d, err := connect(ctx, order.Address, stormID(i), configs[i])
			if err == nil {
				_ = d.conn.Close()
			}
			if failure, _ := errors.AsType[*net.OpError](err); ctx.Err() == nil && (failure == nil || failure.Op != "dial") {
				arrivals.Add(1)
			}
		}()
	}
	return json.NewEncoder(out).Encode(float64(arrivals.Load()) / time.Since(start).Seconds())
}
