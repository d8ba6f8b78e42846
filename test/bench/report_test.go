//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/drover-iot/drover/test/must"
)

// figures holds every run's value of each figure.
type figures map[string][]float64

func (f figures) add(name string, value float64) { f[name] = append(f[name], value) }

type summary struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

func (f figures) summarise() map[string]summary {
	summaries := map[string]summary{}
	for name, values := range f {
		slices.Sort(values)
		n := len(values)
		summaries[name] = summary{Median: (values[(n-1)/2] + values[n/2]) / 2, Min: values[0], Max: values[n-1]}
	}
	return summaries
}

// results holds the summaries of each system.
type results map[string]map[string]summary

var targets = []struct {
	key, bound string
	// own is set for a figure that is a ratio already. The others are divided by the baseline's.
	own bool
}{
	{key: "rowsPerSecond", bound: "at least 2.75"},
	{key: "rowsPerSecondManyDevices", bound: "at least 1.5"},
	{key: "rowsPerSecondLarge", bound: "at least 1.0"},
	{key: "cpuPerRowWithPostgres", bound: "at most 0.45"},
	{key: "cpuPerConnect", bound: "at most 0.51"},
	{key: "memoryPerConnection", bound: "at most 1.1"},
	{key: "rowsPerSecondBursts"},
	{key: "rowsPerSecondLargeBursts"},
	{key: "cpuPerRowWithPostgresBursts"},
	{key: "cpuPerRowWithPostgresFixedRate"},
	{key: "cpuPerConnectAllParts"},
	{key: "stormP99OverCalm", bound: "at most 3", own: true},
	{key: "drainOverPostgresAlone", bound: "at least 0.85", own: true},
}

// bestBaseline takes each figure from the Mosquitto with Telegraf that did best at it.
func (r results) bestBaseline(name string) (best summary) {
	higherIsBetter := strings.Contains(name, "PerSecond")
	for _, system := range []string{"baseline", "baseline-nagle", "like-work"} {
		if other, measured := r[system][name]; measured && (best.Median == 0 || other.Median > best.Median == higherIsBetter) {
			best = other
		}
	}
	return best
}

func (r results) ratios() map[string]float64 {
	ratios := map[string]float64{}
	for _, target := range targets {
		ours, measured := r["drover"][target.key]
		switch theirs := r.bestBaseline(target.key); {
		case measured && target.own:
			ratios[target.key] = ours.Median
		case measured && theirs.Median != 0:
			ratios[target.key] = ours.Median / theirs.Median
		}
	}
	return ratios
}

func report(b *testing.B, all map[string]figures) {
	r, document := results{}, map[string]any{}
	for name, f := range all {
		r[name] = f.summarise()
		document[name] = r[name]
	}
	document["ratios"] = r.ratios()
	must.NoError(b, r.print())
	if *out != "" {
		must.NoError(b, os.WriteFile(*out, must.Get(json.MarshalIndent(document, "", "  ")), 0o644))
		must.NoError(b, os.WriteFile(strings.TrimSuffix(*out, ".json")+".md", []byte(r.markdown()), 0o644))
	}
}

// print gives every median, and then the ratios beside their targets.
func (r results) print() error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	systems, names := slices.Sorted(maps.Keys(r)), map[string]summary{}
	fmt.Fprintf(table, "\nMedian of %d; CPU in µs, memory in bytes", *runs)
	for _, system := range systems {
		fmt.Fprint(table, "\t", system)
		maps.Copy(names, r[system])
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		fmt.Fprint(table, "\n", name)
		for _, system := range systems {
			fmt.Fprint(table, "\t")
			if figure, measured := r[system][name]; measured {
				fmt.Fprintf(table, "%.1f", figure.Median)
			}
		}
	}
	fmt.Fprint(table, "\n\n")
	ratios := r.ratios()
	for _, target := range targets {
		if ratio, measured := ratios[target.key]; measured {
			fmt.Fprintf(table, "%s\t%.2f\t%s\n", target.key, ratio, target.bound)
		}
	}
	return table.Flush()
}
