//go:build queues

package queues

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/connect"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
	"github.com/drover-iot/drover/test/stack"
)

// No cloud takes part: these tests write records in the form that each cloud documents.

var cloudTime = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// hubRecord is what a Kafka consumer gets for a message that an IoT hub routed, ms after cloudTime.
func hubRecord(device string, ms int64, body string, more ...string) *kgo.Record {
	r := &kgo.Record{Topic: "hub", Value: []byte(body)}
	for pair := range slices.Chunk(append([]string{
		"iothub-connection-device-id", amqpString(device),
		"iothub-connection-auth-method", amqpString(`{"scope":"device","type":"sas","issuer":"iothub"}`),
		"iothub-connection-auth-generation-id", amqpString("637000000000000000"),
		"iothub-enqueuedtime", string(binary.BigEndian.AppendUint64([]byte{0x83}, uint64(cloudTime.UnixMilli()+ms))),
		"iothub-message-source", amqpString("Telemetry"),
	}, more...), 2) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return r
}

func withIDProperty(name, manifest string) string {
	return strings.Replace(manifest, "topics: {", "topics: {idProperty: "+name+", ", 1)
}

func amqpString(text string) string { return string([]byte{0xa1, byte(len(text))}) + text }

func (k *kafkaServer) testAzureSource(t *testing.T) {
	openSource(t, settings.AzureIoTHub, kafkaTopic("no-hub", k.Plain), nil).reports("the event hub no-hub does not exist")

	k.createTopic("hub", 2, nil)
	put := func() {
		must.NoError(t, k.producer.ProduceSync(t.Context(),
			hubRecord("pump", 1, `{"litres": 1}`, "message-id", "m-1", "content-type", "application/json"),
			hubRecord("pump", 0, `{"litres": 1}`, "message-id", "m-1", "drover-topic", amqpString("devices/pump/telemetry")),
			hubRecord("pump", 4, `{"seq": 7}`, "iothub-connection-module-id", amqpString("edge")),
			hubRecord("tank", 5, "\x00\xff", "message-id", "m-1", "deviceId", amqpString("pump")),
			hubRecord("tank", 6, "claims to be the pump", "iothub-connection-device-id", amqpString("pump")),
			&kgo.Record{Topic: "hub", Value: []byte("not the hub's")},
		).FirstErr())
	}
	put()
	twin := func() *kgo.Record { return hubRecord("pump", 2, `{"litres": 1}`) }
	must.NoError(t, k.producer.ProduceSync(t.Context(), twin(), twin()).FirstErr())
	s := stack.Start(t, withIDProperty("message-id", manifest(
		fmt.Sprintf(`source: {azureIoTHub: {}}, queue: {kafka: {brokers: [%q], topic: hub, consumerGroup: hub, tls: {caSecretRef: {name: hub}}, `+
			`sasl: {mechanism: PLAIN, username: drover, secretRef: {name: hub}}}}`, k.SASL),
		map[string]files{"hub": {"ca.crt": k.Roots, "password": password}})))
	rows := []string{
		`pump m-1 devices/pump/telemetry 0 {"litres": 1}`,
		`pump m-1 devices/pump/messages/events 1 {"litres": 1}`,
		`pump - devices/pump/messages/events 2 {"litres": 1}`,
		`pump - devices/pump/messages/events 2 {"litres": 1}`,
		`pump 7 devices/pump/modules/edge/messages/events 4 {"seq": 7}`,
		`tank m-1 devices/tank/messages/events 5 \x00ff`,
	}
	awaitCloudRows(t, s, rows)

	put() // the route tries again, and then a device does
	must.NoError(t, k.producer.ProduceSync(t.Context(), hubRecord("pump", 900, `{"litres": 1}`, "message-id", "m-1")).FirstErr())
	group := openSource(t, settings.AzureIoTHub, kafkaTopic("hub", k.Plain), nil)
	group.awaitEmpty()
	awaitCloudRows(t, s, rows)
	s.AwaitCount(2, `SELECT count(*) FROM messages_unreadable`)
	s.AwaitCount(1, `SELECT count(*) FROM messages_unreadable WHERE reason LIKE '%two values%'
		AND encode(record, 'escape') LIKE '%x04tank%x04pump%claims to be the pump'`)

	if status := stack.Run(t, stack.Program, "status", "--dir", string(s.Dir)); !strings.Contains(status, "6 rows written") {
		t.Errorf("drover status says:\n%s", status)
	}
	if out, err := exec.Command(stack.Program, "keys", "pump", "--dir", string(s.Dir)).CombinedOutput(); err == nil || !strings.Contains(string(out), "spec.source") {
		t.Errorf("drover keys gave %v: %s", err, out)
	}
}

// The first release stores a hub's records, and today's reads them all again.
func (k *kafkaServer) testAzureUpgrade(t *testing.T) {
	k.createTopic("old-hub", 2, nil)
	put := func(records ...*kgo.Record) {
		for _, r := range records {
			r.Topic = "old-hub"
		}
		must.NoError(t, k.producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	door := func(ms int64, state string) *kgo.Record { return hubRecord("door", ms, state, "message-id", "door-1") }
	inGroup := func(group string) string {
		return manifest(fmt.Sprintf(`source: {azureIoTHub: {}}, queue: {kafka: {brokers: [%q], topic: old-hub, consumerGroup: %s, tls: {caSecretRef: {name: hub}}, `+
			`sasl: {mechanism: PLAIN, username: drover, secretRef: {name: hub}}}}`, k.SASL, group),
			map[string]files{"hub": {"ca.crt": k.Roots, "password": password}})
	}
	put(hubRecord("pump", 0, "1"), door(1, `"open"`), door(2, `"shut"`), hubRecord("pump", 3, `{"seq": 7}`, "message-id", "m-1"))
	rows := []string{
		`pump - devices/pump/messages/events 0 1`,
		`door door-1 devices/door/messages/events 1 "open"`,
		`door door-1 devices/door/messages/events 2 "shut"`,
		`pump m-1 devices/pump/messages/events 3 {"seq": 7}`,
	}
	s := stack.New(t, inGroup("before"))
	s.Program = filepath.Join(queueserver.Installed(t, "RELEASED_BIN"), "drover")
	s.Restart()
	awaitCloudRows(t, s, rows)
	s.Stop()

	put(door(4, `"open"`), door(5, `"shut"`), hubRecord("pump", 6, "1"), hubRecord("pump", 6, "1"))
	must.NoError(t, os.WriteFile(s.Manifest, []byte(inGroup("old-hub")), 0o600))
	s.Program = stack.Program
	s.Restart()
	openSource(t, settings.AzureIoTHub, kafkaTopic("old-hub", k.Plain), nil).awaitEmpty()
	awaitCloudRows(t, s, append(rows,
		`door door-1 devices/door/messages/events 4 "open"`,
		`door door-1 devices/door/messages/events 5 "shut"`,
		`pump - devices/pump/messages/events 6 1`,
		`pump - devices/pump/messages/events 6 1`,
	))
}

// ruleRecord is the output of the documented rule. Every device claims to be the client "pump".
func ruleRecord(principal string, ms int64, uuid, payload, more string) string {
	return fmt.Sprintf(`{"drover":1,"principal":%q,"client":"pump","topic":"devices/pump/telemetry","received":%d,"uuid":%q%s,"payload":%q}`,
		principal, cloudTime.UnixMilli()+ms, uuid, more, base64.StdEncoding.EncodeToString([]byte(payload)))
}

func (s *sqsServer) testAWSSource(t *testing.T) {
	source := func(name string) client {
		return openSource(t, settings.AWSIoTCore, sqsQueue(s.endpoint, name), sqsLogin(sqsKey))
	}
	source("no-rule").reports("send the IoT rule's output to it")
	s.create("small", map[string]string{"MaximumMessageSize": "131072"})
	source("small").hasRisks(health.RiskRecordLimit)

	s.create("rule", map[string]string{"MaximumMessageSize": "262144"})
	source("rule").hasRisks()
	put := func(bodies ...string) {
		for _, body := range bodies {
			s.putForeign(nil, "rule", body)
		}
	}
	records := []string{
		ruleRecord("c1", 1, "u1", `{"litres": 1}`, `,"id":["m-1"]`),
		ruleRecord("c1", 2, "u2", `{"litres": 1}`, ""),
		ruleRecord("c1", 2, "u3", `{"litres": 1}`, ""),
		ruleRecord("c1", 4, "u4", `{"seq": 7, "principal": "c2"}`, ""),
		ruleRecord("c2", 5, "u5", "\x00\xff", `,"id":["m-1"]`),
		ruleRecord("c2", 6, "u6", "", ""),
		`{"litres": 2}`,
	}
	put(records...)
	spec, secrets := s.pipeline("rule")
	pipeline := stack.Start(t, withIDProperty("id", manifest("source: {awsIoTCore: {}}, queue: "+spec, secrets)))
	rows := []string{
		`c1 m-1 devices/pump/telemetry 1 {"litres": 1}`,
		`c1 - devices/pump/telemetry 2 {"litres": 1}`,
		`c1 - devices/pump/telemetry 2 {"litres": 1}`,
		`c1 7 devices/pump/telemetry 4 {"seq": 7, "principal": "c2"}`,
		`c2 m-1 devices/pump/telemetry 5 \x00ff`,
		`c2 - devices/pump/telemetry 6 \x`,
	}
	awaitCloudRows(t, pipeline, rows)

	put(records...) // the rule or SQS tries again, and then a device does
	put(ruleRecord("c1", 900, "u7", `{"litres": 1}`, `,"id":["m-1"]`))
	source("rule").awaitEmpty()
	awaitCloudRows(t, pipeline, rows)
	pipeline.AwaitCount(1, `SELECT count(*) FROM messages_unreadable WHERE position($1 IN record) > 0 AND reason LIKE '%IoT rule%'`, []byte(`{"litres": 2}`))
}

// openSource is for Inspect, which joins no group.
func openSource(t *testing.T, cloud string, q settings.Queue, auth files) client {
	dir := t.TempDir()
	queueserver.WriteFiles(t, filepath.Join(dir, settings.ExternalQueueDir), auth)
	secrets, err := connect.ReadSecrets(dir)
	must.NoError(t, err)
	opened, err := connect.Open(queue.Consuming, func() connect.Config {
		return connect.Config{Queue: q, Source: &settings.Source{Cloud: cloud}, Secrets: secrets}
	})
	must.NoError(t, err)
	t.Cleanup(opened.Close)
	return client{opened, t}
}

func (c client) awaitEmpty() {
	c.t.Helper()
	eventually(c.t, func() error {
		time.Sleep(100 * time.Millisecond)
		backlog, err := c.Inspect(c.t.Context())
		if backlog.Messages > 0 {
			return fmt.Errorf("%d messages wait", backlog.Messages)
		}
		return err
	})
}

// awaitCloudRows expects exactly these rows, from a pipeline that runs nothing but a worker and its database.
func awaitCloudRows(t *testing.T, s *stack.Stack, want []string) {
	t.Helper()
	s.AwaitCount(len(want), `SELECT count(*) FROM messages`)
	var got []string
	must.NoError(t, s.Query(`
		SELECT array_agg(concat_ws(' ', device_id, coalesce(message_id, '-'), topic,
			round(1000 * extract(epoch FROM received_at - $1)), payload, raw) ORDER BY received_at)
		FROM messages`, []any{cloudTime}, &got))
	if !slices.Equal(got, want) {
		t.Errorf("the rows are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	if parts, err := os.ReadDir(s.Path("pids")); err != nil || len(parts) != 2 {
		t.Errorf("the processes are %v: %v", parts, err)
	}
}
