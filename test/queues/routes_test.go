//go:build queues

package queues

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
	"github.com/drover-iot/drover/test/stack"
)

func testRoutes(t *testing.T, b backend) {
	t.Run("the sample", func(t *testing.T) {
		spec, secrets := b.pipeline("routes")
		stack.Start(t, manifest(stack.SampleRoutes(t)+", queue: "+spec, secrets)).CheckSampleRoutes()
	})
	t.Run("a released worker", func(t *testing.T) { testReleasedWorkerIgnoresProperties(t, b) })
}

func TestManagedRoutes(t *testing.T) {
	t.Parallel()
	testRoutes(t, managedQueue{t})
}

// A cloud's record gets its id from the worker, so this is where an edit could make a redelivery look new.
func (s *sqsServer) testAWSRoutes(t *testing.T) {
	s.create("routed", nil)
	spec, secrets := s.pipeline("routed")
	withRoute := func(fields string) string {
		return manifest(`source: {awsIoTCore: {}}, routes: [{name: r, topics: ["devices/#"], table: litres, `+fields+`}], queue: `+spec, secrets)
	}
	const columns = `columns: [{name: litres, type: double, from: /litres}, {name: site, type: text, property: site}`
	record := func(n int) string {
		return ruleRecord("c1", int64(n), fmt.Sprint("u", n), fmt.Sprintf(`{"ref": %d, "litres": 1.5}`, n), `,"properties":[{"site":"depot"}]`)
	}
	pipeline := stack.Start(t, withRoute(columns+"]"))
	queue := openSource(t, settings.AWSIoTCore, sqsQueue(s.endpoint, "routed"), sqsLogin(sqsKey))
	deliver := func(rows int, records ...string) {
		t.Helper()
		for _, body := range records {
			s.putForeign(nil, "routed", body)
		}
		queue.awaitEmpty()
		pipeline.AwaitCount(rows, `SELECT count(*) FROM litres WHERE litres = 1.5 AND site = 'depot'`)
	}
	// The new column shows that the settings have the edit.
	edit := func(idField, marker string) {
		must.NoError(t, os.WriteFile(pipeline.Manifest, []byte(withRoute(idField+columns+", {name: "+marker+", type: text, from: /none}]")), 0o600))
		pipeline.AwaitCount(1, `SELECT count(*) FROM pg_attribute WHERE attrelid = 'litres'::regclass AND attname = $1`, marker)
		pipeline.Kill("worker") // its queue's client takes the edit up a moment after its sink
	}
	deliver(1, record(1))
	edit("idField: /ref, ", "with_id")
	deliver(2, record(1), record(2), strings.Replace(record(2), `"u2"`, `"resent"`, 1))
	edit("", "without_id")
	deliver(3, record(1), record(2), record(3))
}

// Workers roll one at a time, so one of the first release can meet a new gate's record.
func testReleasedWorkerIgnoresProperties(t *testing.T, b backend) {
	spec, secrets := b.pipeline("overlap")
	s := stack.New(t, manifest("queue: "+spec, secrets))
	s.Program = filepath.Join(queueserver.Installed(t, "RELEASED_BIN"), "drover")
	s.Restart()
	m := newMessage("new-gate", 10)
	m.Properties = `{"contentType":"text/plain","user":[["site","Köln"]]}`
	openProducer(t, s).store(m)
	s.AwaitCount(1, `SELECT count(*) FROM messages WHERE device_id = 'new-gate'`)
}
