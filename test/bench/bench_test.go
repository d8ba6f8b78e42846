//go:build bench

// Package bench measures Drover and its peers on the same load. make bench runs it.
package bench

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/stack"
)

const allCases = "small,bursts,fixed,backend,large,large-bursts,many,idle,drain,storm"

var (
	systemNames = flag.String("systems", "drover,baseline,baseline-nagle,like-work,rabbitmq-mqtt,three-servers", "the systems to measure")
	caseNames   = flag.String("cases", allCases, "the cases to run")
	runs        = flag.Int("runs", 3, "runs of each case")
	sustain     = flag.Duration("sustain", 5*time.Second, "length of each load")
	scale       = flag.Float64("scale", 1, "multiplies the numbers of devices")
	fixedRate   = flag.Int("rate", 5000, "messages a second for each gate in the case fixed")
	record      = flag.Bool("record", true, "keep the device record; compare with false for its cost")
	program     = flag.String("program", "", "the path of a drover to measure, in place of one built from this source")
	profiles    = flag.String("profiles", "", "directory for profiles of Drover's servers, which slow them a little")
	out         = flag.String("out", "", "file for the results, as JSON; tables go beside it, as Markdown")
)

func TestMain(m *testing.M) {
	if os.Getenv(stormVariable) != "" {
		if err := runStorm(os.Stdin, os.Stdout); err != nil {
			panic(err)
		}
		return
	}
	flag.Parse()
	if *program == "" {
		stack.Main(m)
		return
	}
	stack.Program = *program
	m.Run()
}

// contender is a system that can be measured.
type contender struct {
	name, title string
	start       func(*testing.B) *system
	// cases are those that apply to it.
	cases string
}

var contenders = []contender{
	{"drover", "Drover", startDrover, allCases},
	{"three-servers", "Drover, three queue servers", startThreeServers, "small,bursts,fixed,large"},
	{"baseline", "Baseline", baseline(false), "small,bursts,fixed,backend,large,large-bursts,many,idle"},
	{"baseline-nagle", "Baseline with Nagle's algorithm", baseline(true), "small,bursts,backend,large,large-bursts"},
	{"like-work", "Like-work baseline", startLikeWork, "small,bursts,fixed,large"},
	{"rabbitmq-mqtt", "RabbitMQ's MQTT listener", startRabbitMQPeer, "small,bursts,fixed"},
	{"on-kafka", "Drover on Kafka", func(b *testing.B) *system { return startOnKafka(b, 1) }, "small,fixed,many"},
	{"on-kafka-4", "On Kafka, four gates and four workers", func(b *testing.B) *system { return startOnKafka(b, 4) }, "small,fixed"},
	{"on-rabbitmq", "Drover on RabbitMQ", startOnRabbitMQ, "small,fixed,many"},
}

type benchCase struct {
	name    string
	measure func(*system, figures)
}

// sittings are the cases that share one start of a system.
var sittings = [][]benchCase{
	{
		{"small", measureFlood("", 200, (*device).slide, 16, smallBytes)},
		{"bursts", measureFlood("Bursts", 200, (*device).burst, 16, smallBytes)},
		{"fixed", measureFixedRate},
		{"backend", measureWithBackend},
		{"large", measureFlood("Large", 200, (*device).slide, 16, largeBytes)},
		{"large-bursts", measureFlood("LargeBursts", 200, (*device).burst, 16, largeBytes)},
		{"many", measureFlood("ManyDevices", 5000, (*device).burst, 1, smallBytes)},
	},
	{{"idle", measureIdleConnections}},
	{{"drain", measureDrain}, {"storm", measureStorm}},
}

func listed(list, name string) bool { return slices.Contains(strings.Split(list, ","), name) }

// BenchmarkSystems has the systems take turns, so that a slow minute of the machine does not fall on one alone.
func BenchmarkSystems(b *testing.B) {
	must.NoError(b, checkFlags())
	results := map[string]figures{}
	for run := range *runs {
		for _, sitting := range sittings {
			for _, c := range contenders {
				cases := slices.DeleteFunc(slices.Clone(sitting), func(one benchCase) bool {
					return !listed(*caseNames, one.name) || !listed(c.cases, one.name)
				})
				if !listed(*systemNames, c.name) || len(cases) == 0 {
					continue
				}
				if results[c.name] == nil {
					results[c.name] = figures{}
				}
				b.Run(fmt.Sprint(run+1, "/", c.name, "/", cases[0].name), func(b *testing.B) {
					s := c.start(b)
					for _, one := range cases {
						s.label = fmt.Sprint(c.name, "-", one.name)
						one.measure(s, results[c.name])
					}
				})
			}
		}
	}
	report(b, results)
}

func checkFlags() error {
	if *runs < 1 || *sustain < time.Second || !(*scale > 0) || *fixedRate < 1 {
		return errors.New("-runs and -rate must be at least 1, -sustain at least 1s, and -scale above 0")
	}
	for name := range strings.SplitSeq(*systemNames, ",") {
		if !slices.ContainsFunc(contenders, func(c contender) bool { return c.name == name }) {
			return fmt.Errorf("-systems: there is no system %q", name)
		}
	}
	for name := range strings.SplitSeq(*caseNames, ",") {
		if !slices.ContainsFunc(slices.Concat(sittings...), func(c benchCase) bool { return c.name == name }) {
			return fmt.Errorf("-cases: there is no case %q", name)
		}
	}
	for _, c := range contenders {
		for name := range strings.SplitSeq(c.cases, ",") {
			if listed(*systemNames, c.name) && listed(*caseNames, name) {
				return nil
			}
		}
	}
	return errors.New("none of -cases applies to any of -systems")
}
