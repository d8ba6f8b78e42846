//go:build bench

package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// row is a line of a table. Its cells list the figures that it names.
type row struct {
	title string
	names []string
}

func line(title string, names ...string) row { return row{title, names} }

var headline = []row{
	line("Rows a second, window", "rowsPerSecond"),
	line("Rows a second, bursts", "rowsPerSecondBursts"),
	line("Rows a second, 2,000 bytes, window", "rowsPerSecondLarge"),
	line("Rows a second, 2,000 bytes, bursts", "rowsPerSecondLargeBursts"),
	line("Rows a second, many devices", "rowsPerSecondManyDevices"),
	line("Rows a second, with a backend", "rowsPerSecondWithBackend"),
	line("Messages a second that the backend gets", "deliveredPerSecondWithBackend"),
	line("CPU for a row in µs, window", "cpuPerRowWithPostgres"),
	line("CPU for a row in µs, bursts", "cpuPerRowWithPostgresBursts"),
	line("CPU for a row in µs, fixed rate", "cpuPerRowWithPostgresFixedRate"),
	line("CPU for a new connection in µs, broker", "cpuPerConnect"),
	line("CPU for a new connection in µs, all parts", "cpuPerConnectAllParts"),
	line("Bytes for an idle connection", "memoryPerConnection"),
}

var loads = []struct{ title, suffix string }{
	{"window", ""}, {"bursts", "Bursts"}, {"2,000 bytes", "Large"}, {"many devices", "ManyDevices"}, {"fixed rate", "FixedRate"},
}

// markdown gives the tables of docs/design/performance.md.
func (r results) markdown() string {
	var rates, cpu, parts, memory []row
	for _, l := range loads {
		rates = append(rates, line("Stored / acknowledged a second, "+l.title, "rowsPerSecond"+l.suffix, "acknowledgedPerSecond"+l.suffix))
		cpu = append(cpu, line("µs a row: system / load generator, "+l.title, "cpuPerRowWithPostgres"+l.suffix, "cpuPerRow"+l.suffix+"."+partLoad))
		parts = append(parts, line("µs a row: gate / queue / worker / PostgreSQL, "+l.title, ofParts("cpuPerRow"+l.suffix, partGate, partQueue, partWorker, partPostgres)...))
		memory = append(memory, line("MiB: gate / queue / worker, "+l.title, ofParts("mibUnderLoad"+l.suffix, partGate, partQueue, partWorker)...))
	}
	return strings.Join(slices.DeleteFunc([]string{
		r.againstBaseline(),
		r.bySystem(slices.Concat(rates, cpu, []row{
			line("ms to acknowledge at the fixed rate: p50 / p99", ofParts("acknowledgeMsFixedRate", "p50", "p99")...),
			line("MiB without PostgreSQL, window", "mibUnderLoad"),
			line("Acknowledged and never stored: window / bursts", "lost", "lostBursts"),
		})),
		r.bySystem(slices.Concat(parts, memory)),
		r.bySystem([]row{
			line("p99 ms to acknowledge: calm / in a storm", "storm.p99MsCalm", "storm.p99Ms"),
			line("Peers a second that reach the gate in the storm", "storm.arrivalsPerSecond"),
			line("The storm's p99 ÷ calm, run by run", "stormP99OverCalm"),
			line("Rows a second: a backlog's drain / PostgreSQL alone", "drain.rowsPerSecond", "drain.postgresAloneRowsPerSecond"),
			line("The drain ÷ PostgreSQL alone", "drainOverPostgresAlone"),
			line("µs a row in the drain: queue / worker / PostgreSQL", "drain.cpuPerRow."+partQueue, "drain.cpuPerRow."+partWorker, "drain.cpuPerRow."+partPostgres),
			line("µs a row for PostgreSQL alone", "drain.postgresAloneCPUPerRow"),
		}),
	}, func(table string) bool { return table == "" }), "\n")
}

func ofParts(name string, parts ...string) (names []string) {
	for _, part := range parts {
		names = append(names, name+"."+part)
	}
	return names
}

func (r results) againstBaseline() string {
	cells := [][]string{{"", "Drover", "Fastest baseline", "Ratio"}}
	withRange := func(s summary) string {
		return fmt.Sprintf("%s (%s–%s)", rounded(s.Median), rounded(s.Min), rounded(s.Max))
	}
	for _, row := range headline {
		ours, measured := r["drover"][row.names[0]]
		if theirs := r.bestBaseline(row.names[0]); measured && theirs.Median != 0 {
			cells = append(cells, []string{row.title, withRange(ours), withRange(theirs), fmt.Sprintf("%.2f", ours.Median/theirs.Median)})
		}
	}
	return markdownTable(cells)
}

// bySystem leaves out the rows and columns that would be empty.
func (r results) bySystem(rows []row) string {
	systems := slices.DeleteFunc(slices.Clone(contenders), func(c contender) bool {
		return !slices.ContainsFunc(rows, func(row row) bool { return r.cell(c.name, row) != "" })
	})
	cells := [][]string{{""}}
	for _, c := range systems {
		cells[0] = append(cells[0], c.title)
	}
	for _, row := range rows {
		var values []string
		for _, c := range systems {
			values = append(values, r.cell(c.name, row))
		}
		if strings.Join(values, "") != "" {
			cells = append(cells, append([]string{row.title}, values...))
		}
	}
	return markdownTable(cells)
}

// cell is empty unless the system has all of the row's figures.
func (r results) cell(system string, row row) string {
	var medians []string
	for _, name := range row.names {
		figure, measured := r[system][name]
		if !measured {
			return ""
		}
		medians = append(medians, rounded(figure.Median))
	}
	return strings.Join(medians, " / ")
}

func markdownTable(cells [][]string) (table string) {
	if len(cells) == 1 {
		return ""
	}
	for i, row := range cells {
		table += "| " + strings.Join(row, " | ") + " |\n"
		if i == 0 {
			table += strings.Repeat("|---", len(row)) + "|\n"
		}
	}
	return table
}

// rounded has three digits from 100 up, and two below.
func rounded(value float64) string {
	if value <= 0 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	magnitude := int(math.Floor(math.Log10(value)))
	if magnitude < 2 {
		return strconv.FormatFloat(value, 'f', 1-magnitude, 64)
	}
	unit := math.Pow10(magnitude - 2)
	digits := strconv.Itoa(int(math.Round(value/unit) * unit))
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
