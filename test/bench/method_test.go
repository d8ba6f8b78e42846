//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/auth/pki"
	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/internal/dev/process/processtest"
	"github.com/drover-iot/drover/test/must"
)

func TestEachRatioIsToTheBetterBaseline(t *testing.T) {
	of := func(window, bursts, cpu, burstCPU float64) map[string]summary {
		return map[string]summary{
			"rowsPerSecond": {Median: window}, "rowsPerSecondBursts": {Median: bursts},
			"cpuPerRowWithPostgres": {Median: cpu}, "cpuPerRowWithPostgresBursts": {Median: burstCPU},
		}
	}
	got := results{"drover": of(8, 8, 8, 8), "baseline": of(2, 4, 32, 16), "baseline-nagle": of(4, 1, 16, 64)}.ratios()
	want := map[string]float64{"rowsPerSecond": 2, "rowsPerSecondBursts": 2, "cpuPerRowWithPostgres": 0.5, "cpuPerRowWithPostgresBursts": 0.5}
	if !maps.Equal(got, want) {
		t.Fatal(got)
	}
}

func TestFlagsThatWouldMeasureNothingAreRefused(t *testing.T) {
	for _, flags := range []string{"runs=0", "rate=0", "scale=-1", "sustain=0s", "cases=none", "systems=none", "systems=like-work cases=idle"} {
		t.Run(flags, func(t *testing.T) {
			must.NoError(t, checkFlags())
			for setting := range strings.FieldsSeq(flags) {
				name, value, _ := strings.Cut(setting, "=")
				defer flag.Set(name, flag.Lookup(name).Value.String()) //nolint:errcheck // it had that value
				must.NoError(t, flag.Set(name, value))
			}
			if checkFlags() == nil {
				t.Error("accepted")
			}
		})
	}
}

func TestAStormThatReachesNobodyHasNoArrivals(t *testing.T) {
	order := stormOrder{Address: process.Address(processtest.Port(t)), Peers: []pki.KeyPair{serverPair()}, PerSecond: 100}
	orders, input := io.Pipe()
	go func() {
		_ = json.NewEncoder(input).Encode(order)
		time.Sleep(100 * time.Millisecond)
		_ = input.Close()
	}()
	var reached bytes.Buffer
	must.NoError(t, runStorm(orders, &reached))
	if reached.String() != "0\n" {
		t.Fatalf("%s arrivals a second", &reached)
	}
}
