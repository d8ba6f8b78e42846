//go:build queues

package queues

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
	"github.com/drover-iot/drover/test/stack"
)

func TestKafka(t *testing.T) {
	t.Parallel()
	k := startKafka(t)
	t.Run("logins", k.testLogins)
	t.Run("limited user", k.testLimitedUser)
	t.Run("weak topic", k.testWeakTopic)
	t.Run("record form", k.testRecordForm)
	t.Run("commit order", k.testCommitOrder)
	t.Run("deleted topic", k.testDeletedTopic)
	t.Run("a loss in the status", k.testLossIsReported)
	t.Run("replication factor", k.testReplicationFactor)
	t.Run("losses", k.testLosses)
	if !testing.Short() {
		t.Run("truncation", k.testTruncation)
	}
	t.Run("from an IoT hub", k.testAzureSource)
	t.Run("from an IoT hub, after an upgrade", k.testAzureUpgrade)
	t.Run("routes", func(t *testing.T) { testRoutes(t, k) })
	t.Run("conformance", func(t *testing.T) { conform(t, k, steadyTraffic) })
}

func kafkaTopic(name string, brokers ...string) settings.Queue {
	return settings.Queue{Kafka: &settings.Kafka{Brokers: brokers, Topic: name, Group: name, Partitions: 1}}
}

func (k *kafkaServer) login(topic, mechanism, user string) settings.Queue {
	q := kafkaTopic(topic, k.SASL)
	q.Kafka.TLS, q.Kafka.Mechanism, q.Kafka.Username = true, mechanism, user
	return q
}

func (k *kafkaServer) testLogins(t *testing.T) {
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		q := k.login("logins", mechanism, "drover")
		open(t, queue.Producing, q, files{"ca.crt": k.Roots, "password": password + "\n"}).store(newMessage("a", 1))
		open(t, queue.Producing, q, files{"ca.crt": k.Roots, "password": password + "?"}).reports("refuses the username or password")
	}
	mutual := kafkaTopic("logins", k.Mutual)
	mutual.Kafka.TLS = true
	open(t, queue.Producing, mutual, files{"ca.crt": k.Roots, "user.crt": string(k.Client.Cert), "user.key": string(k.Client.Key)}).store(newMessage("a", 1))
	open(t, queue.Producing, mutual, files{"ca.crt": queueserver.NewCertificates(t).Roots}).reports("unknown authority")
	open(t, queue.Producing, mutual, files{"ca.crt": "nonsense"}).reports("no PEM certificate")
	open(t, queue.Producing, kafkaTopic("logins", process.Address(queueserver.FreePorts(t, 1)[0])), nil).reports("connection refused")
}

func (k *kafkaServer) testLimitedUser(t *testing.T) {
	q, auth := k.login("limited", "PLAIN", "limited"), files{"ca.crt": k.Roots, "password": password}
	producer := open(t, queue.Producing, q, auth)
	producer.reports("TOPIC_AUTHORIZATION_FAILED")
	k.addRule(kadm.NewACLs().Allow("User:limited").Topics("limited").Operations(kadm.OpRead, kadm.OpWrite))
	producer.reports("create the Kafka topic limited with 1 partitions")
	k.createTopic("limited", 1, nil)
	producer.store(newMessage("a", 1))
	producer.hasRisks(health.RiskUnverified)
	open(t, queue.Consuming, q, auth).reports("GROUP_AUTHORIZATION_FAILED")
}

func (k *kafkaServer) testWeakTopic(t *testing.T) {
	k.createTopic("weak", 1, map[string]*string{"max.message.bytes": new("10000"), "retention.ms": new("3600000"), "cleanup.policy": new("compact")})
	producer := open(t, queue.Producing, kafkaTopic("weak", k.Plain), nil)
	producer.hasRisks(health.RiskRecordLimit, health.RiskDropsMessages, health.RiskShortRetention, health.RiskOneReplica)
	producer.refusesAlone(newMessage("a", 20_000))
	// Each of these fits, and their batch does not.
	must.NoError(t, producer.Store(t.Context(), []queue.Message{newMessage("a", 6000), newMessage("a", 6000), newMessage("a", 6000)}))

	large := openFor(t, queue.Producing, kafkaTopic("large", k.Plain), nil, 4<<20)
	large.hasRisks(health.RiskOneReplica) // and not the server's retention of two hours
	large.store(newMessage("a", 4<<20))
}

func (k *kafkaServer) testReplicationFactor(t *testing.T) {
	q := kafkaTopic("replicas", k.Plain)
	q.Kafka.ReplicationFactor = 3
	producer := open(t, queue.Producing, q, nil)
	producer.reports("cannot be created with 3 replicas")
	k.createTopic("replicas", 1, map[string]*string{"retention.ms": new("-1")})
	producer.hasRisks(health.RiskOneReplica, health.RiskOneReplica)
}

func (k *kafkaServer) testRecordForm(t *testing.T) {
	m := queue.Message{
		Stamp: queue.Stamp{15: 0xab}, ReceivedAt: time.Now().Truncate(time.Second), DeviceID: "pump-1", MessageID: "7", Topic: "a/b", Payload: []byte{0, 1},
	}
	open(t, queue.Producing, kafkaTopic("form", k.Plain), nil).store(m)
	reader, err := kgo.NewClient(kgo.SeedBrokers(k.Plain), kgo.ConsumeTopics("form"))
	must.NoError(t, err)
	defer reader.Close()
	r := reader.PollRecords(t.Context(), 1).Records()[0]
	headers := files{}
	for _, h := range r.Headers {
		headers[h.Key] = string(h.Value)
	}
	want := files{
		"drover-version": "1", "drover-device": "pump-1", "drover-topic": "a/b", "drover-id": "7",
		"drover-time": m.ReceivedAt.UTC().Format("2006-01-02T15:04:05") + ".000000Z", "drover-stamp": "000000000000000000000000000000ab",
	}
	if string(r.Key) != "pump-1" || !bytes.Equal(r.Value, m.Payload) || !maps.Equal(headers, want) || r.ProducerID < 0 {
		t.Errorf("the record is %+v", r)
	}
}

// A worker that commits a later delivery, and dies with an earlier one, must free neither.
func (k *kafkaServer) testCommitOrder(t *testing.T) {
	q := kafkaTopic("order", k.Plain)
	producer, consumer := open(t, queue.Producing, q, nil), open(t, queue.Consuming, q, nil)
	first := newMessage("a", 1)
	producer.store(first)
	consumer.receive()
	producer.store(newMessage("a", 1))
	must.NoError(t, consumer.receive().Commit(t.Context()))
	consumer.Close()
	if got := open(t, queue.Consuming, q, nil).receive().Messages()[0]; got.Stamp != first.Stamp {
		t.Errorf("the next worker starts at %x, want %x", got.Stamp, first.Stamp)
	}
}

func (k *kafkaServer) testDeletedTopic(t *testing.T) {
	q := kafkaTopic("deleted", k.Plain)
	producer, consumer := open(t, queue.Producing, q, nil), open(t, queue.Consuming, q, nil)
	producer.store(newMessage("a", 1))
	must.NoError(t, consumer.receive().Commit(t.Context()))
	eventually(t, func() error {
		if backlog, err := consumer.Inspect(t.Context()); err != nil || backlog.Messages > 0 {
			return fmt.Errorf("%d messages wait: %w", backlog.Messages, err)
		}
		return nil
	})
	_, err := k.admin.DeleteTopic(t.Context(), "deleted")
	must.NoError(t, err)
	eventually(t, func() error {
		if producer.Store(t.Context(), []queue.Message{newMessage("a", 1)}) == nil {
			return errors.New("the topic is still there")
		}
		return nil
	})
	last := newMessage("b", 1)
	producer.store(last)
	for !slices.ContainsFunc(consumer.receive().Messages(), func(m queue.Message) bool { return m.Stamp == last.Stamp }) {
	}
}

const kafkaNodeConfig = `
process.roles=broker,controller
node.id=%d
controller.quorum.voters=0@%s,1@%s,2@%s
controller.listener.names=CONTROLLER
listeners=CONTROLLER://%s,PLAINTEXT://%s
log.dirs=%s/data
offsets.topic.num.partitions=1
log.cleaner.dedupe.buffer.size=2097152
`

// TestKafkaCluster kills each of three servers in turn. It is too heavy for a short run.
func TestKafkaCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("three Kafka servers need a full run")
	}
	var a []string
	for _, port := range queueserver.FreePorts(t, 6) {
		a = append(a, process.Address(port))
	}
	var nodes []queueserver.Daemon
	for i := range 3 {
		dir := t.TempDir()
		nodes = append(nodes, queueserver.StartKafkaNode(t, dir, fmt.Sprintf(kafkaNodeConfig, i, a[0], a[1], a[2], a[i], a[3+i], dir)))
	}
	_, admin := newKafkaAdmin(t, a[3:]...)
	awaitInSync := func() {
		eventually(t, func() error {
			cluster, err := admin.Metadata(t.Context(), "spread")
			for _, p := range cluster.Topics["spread"].Partitions {
				if len(p.ISR) < 3 {
					return fmt.Errorf("in sync: %v", p.ISR)
				}
			}
			if len(cluster.Brokers) < 3 {
				return fmt.Errorf("%d servers are up: %w", len(cluster.Brokers), err)
			}
			return nil
		})
	}
	awaitInSync()
	t.Run("each server dies", func(t *testing.T) { killEachServer(t, nodes, a[3:], awaitInSync) })
	nodes[2].Stop()
	t.Run("a topic is created while one is down", func(t *testing.T) { createWhileOneIsDown(t, a[3:5]) })
}

func killEachServer(t *testing.T, nodes []queueserver.Daemon, brokers []string, awaitInSync func()) {
	s := stack.Start(t, manifest(fmt.Sprintf(`queue: {kafka: {brokers: [%q, %q, %q], topic: spread, partitions: 6}}`, brokers[0], brokers[1], brokers[2]), nil))
	open(t, queue.Producing, kafkaTopic("spread", brokers...), nil).hasRisks()
	traffic := steadyTraffic
	// A step is more than can be under way at a kill.
	traffic.Counter, traffic.Devices, traffic.Step = "n", 24, 1000
	l := s.StartLoad(traffic)
	for _, node := range nodes {
		l.AwaitFlow()
		node.Kill()
		l.AwaitFlow()
		awaitInSync()
	}
	l.Finish()
}

func createWhileOneIsDown(t *testing.T, brokers []string) {
	_, admin := newKafkaAdmin(t, brokers...)
	eventually(t, func() error {
		if cluster, err := admin.Metadata(t.Context(), "degraded"); len(cluster.Brokers) != 2 {
			return fmt.Errorf("%d servers are up: %w", len(cluster.Brokers), err)
		}
		return nil
	})
	producer := open(t, queue.Producing, kafkaTopic("degraded", brokers...), nil)
	producer.hasRisks()
	producer.store(newMessage("a", 1))
	cluster, err := admin.Metadata(t.Context(), "degraded")
	if replicas := cluster.Topics["degraded"].Partitions[0].Replicas; len(replicas) != 3 {
		t.Errorf("the replicas are %v: %v", replicas, err)
	}
}
