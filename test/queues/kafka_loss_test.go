//go:build queues

package queues

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/stack"
)

// testLosses has a topic and a group for each case, which mostly wait.
func (k *kafkaServer) testLosses(t *testing.T) {
	for name, test := range map[string]func(*testing.T, lossTest){
		"retention":     testRetentionPasses,
		"while-reading": testDeletionWhileReading,
		"held":          testHeldRecordsAreNotLost,
		"expired":       testExpiredOffsets,
		"event-hub":     testEventHubRetention,
		"transactions":  testTransactionMarkers,
		"topic-deleted": testTopicDeletion,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, k.newLossTest(t, "loss-"+name))
		})
	}
}

// lossTest is a topic with one partition, which Drover has created.
type lossTest struct {
	*kafkaServer
	t     *testing.T
	topic string
	gate  client
}

func (k *kafkaServer) newLossTest(t *testing.T, topic string) lossTest {
	l := lossTest{k, t, topic, open(t, queue.Producing, kafkaTopic(topic, k.Plain), nil)}
	l.gate.inspect()
	return l
}

func (l lossTest) worker() client {
	return open(l.t, queue.Consuming, kafkaTopic(l.topic, l.Plain), nil)
}

// deleteBefore moves the log's start, as retention does.
func (l lossTest) deleteBefore(offset int64) {
	var before kadm.Offsets
	before.AddOffset(l.topic, 0, offset, -1)
	deleted, err := l.admin.DeleteRecords(l.t.Context(), before)
	must.NoError(l.t, errors.Join(err, deleted.Error()))
}

// work does as a worker until the group's offset is the given one, and returns the losses.
func (l lossTest) work(worker client, offset int64) []health.Loss {
	l.t.Helper()
	eventually(l.t, func() error {
		worker.step()
		committed, err := l.admin.FetchOffsets(l.t.Context(), l.topic)
		if got, has := committed.Lookup(l.topic, 0); !has || got.At != offset {
			return fmt.Errorf("the group's offset is %+v, want %d: %w", got, offset, err)
		}
		return nil
	})
	return worker.inspect().Losses
}

func (c client) inspect() (backlog queue.Backlog) {
	c.t.Helper()
	eventually(c.t, func() (err error) {
		backlog, err = c.Inspect(c.t.Context())
		return err
	})
	return backlog
}

// step is one turn of a worker, which tries again after any failure.
func (c client) step() (received int, losses []health.Loss) {
	if d, _ := c.Receive(c.t.Context()); d != nil {
		received = len(d.Messages())
		must.NoError(c.t, d.Commit(c.t.Context()))
	}
	backlog, _ := c.Inspect(c.t.Context())
	return received, backlog.Losses
}

func (c client) workUntilLoss() (received int, losses []health.Loss) {
	c.t.Helper()
	eventually(c.t, func() error {
		more, found := c.step()
		received, losses = received+more, found
		if len(losses) == 0 {
			return errors.New("no loss is reported")
		}
		return nil
	})
	return received, losses
}

func wantLoss(t testing.TB, losses []health.Loss, reason string, count int) health.Loss {
	t.Helper()
	if len(losses) != 1 || losses[0].Reason != reason || losses[0].Count != int64(count) || losses[0].At.IsZero() {
		t.Fatalf("the losses are %+v, want one of %d messages for %s", losses, count, reason)
	}
	t.Log(losses[0].Message)
	return losses[0]
}

func wantNoLoss(t *testing.T, losses []health.Loss) {
	t.Helper()
	if len(losses) > 0 {
		t.Errorf("the losses are %+v, want none", losses)
	}
}

// The database is away from the start, so no worker has joined the group when Kafka's own retention takes every record.
func testRetentionPasses(t *testing.T, l lossTest) {
	l.worker().inspect()
	l.gate.store(newMessages(300)...)
	altered, err := l.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("1")}}, l.topic)
	must.NoError(t, err)
	must.NoError(t, altered[0].Err)
	eventually(t, func() error {
		if starts, err := l.admin.ListStartOffsets(t.Context(), l.topic); starts[l.topic][0].Offset != 300 {
			return fmt.Errorf("the log starts at %v: %w", starts, err)
		}
		return nil
	})

	// The first worker stops before it can have recorded the loss.
	first := l.worker()
	_, losses := first.workUntilLoss()
	seen := wantLoss(t, losses, health.LossRetentionPassed, 300)
	first.Close()
	second := l.worker()
	if again := wantLoss(t, l.work(second, 300), health.LossRetentionPassed, 300); again.ID != seen.ID {
		t.Errorf("one loss has the ids %s and %s", seen.ID, again.ID)
	}
}

func testDeletionWhileReading(t *testing.T, l lossTest) {
	l.gate.store(newMessages(10)...)
	first := l.worker()
	wantNoLoss(t, l.work(first, 10))
	first.Close()
	l.gate.store(newMessages(300)...)
	l.deleteBefore(210)
	wantLoss(t, l.work(l.worker(), 310), health.LossRetentionPassed, 200)
}

func testHeldRecordsAreNotLost(t *testing.T, l lossTest) {
	l.gate.store(newMessages(1)...)
	worker := l.worker()
	held := worker.receive()
	l.deleteBefore(1)
	for range 2 {
		_, losses := worker.step()
		wantNoLoss(t, losses)
	}
	must.NoError(t, held.Commit(t.Context()))
	wantNoLoss(t, l.work(worker, 1))
}

// Kafka leaves no trace of offsets that have expired, so the group is like a new one.
func testExpiredOffsets(t *testing.T, l lossTest) {
	l.gate.store(newMessages(300)...)
	l.deleteBefore(300)
	worker := l.worker()
	worker.inspect()
	if loss := wantLoss(t, l.work(worker, 300), health.LossRetentionPassed, 0); !strings.Contains(loss.Message, "first 300 records") {
		t.Errorf("the message is %q", loss.Message)
	}
}

// What a hub dropped before there was a pipeline is no loss. Kafka stands in for Event Hubs.
func testEventHubRetention(t *testing.T, l lossTest) {
	l.gate.store(newMessages(50)...)
	l.deleteBefore(50)
	worker := openSource(t, settings.AzureIoTHub, kafkaTopic(l.topic, l.Plain), nil)
	worker.inspect()
	l.gate.store(newMessages(300)...)
	l.deleteBefore(350)
	wantLoss(t, l.work(worker, 350), health.LossRetentionPassed, 300)
}

func testTransactionMarkers(t *testing.T, l lossTest) {
	other, err := kgo.NewClient(kgo.SeedBrokers(l.Plain), kgo.TransactionalID(l.topic))
	must.NoError(t, err)
	defer other.Close()
	must.NoError(t, other.BeginTransaction())
	must.NoError(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: l.topic}).FirstErr())
	must.NoError(t, other.EndTransaction(t.Context(), kgo.TryCommit))
	l.gate.store(newMessages(1)...)
	wantNoLoss(t, l.work(l.worker(), 3))
}

func testTopicDeletion(t *testing.T, l lossTest) {
	l.gate.store(newMessages(300)...)
	one, other := l.worker(), l.worker()
	one.inspect()
	other.inspect()
	_, err := l.admin.DeleteTopic(t.Context(), l.topic)
	must.NoError(t, err)
	if a, b := one.awaitLoss(health.LossQueueDamaged, 300), other.awaitLoss(health.LossQueueDamaged, 300); a.ID != b.ID {
		t.Errorf("one loss has the ids %s and %s", a.ID, b.ID)
	}
}

// awaitLoss receives nothing, like a worker whose database is away.
func (c client) awaitLoss(reason string, count int) health.Loss {
	c.t.Helper()
	var losses []health.Loss
	eventually(c.t, func() error {
		losses = c.inspect().Losses
		if len(losses) == 0 {
			return errors.New("no loss is reported")
		}
		return nil
	})
	return wantLoss(c.t, losses, reason, count)
}

// A loss reaches the worker's log and drover status.
func (k *kafkaServer) testLossIsReported(t *testing.T) {
	l := k.newLossTest(t, "reported")
	spec, secrets := k.pipeline(l.topic)
	s := stack.Start(t, manifest("queue: "+strings.Replace(spec, "partitions: 4", "consumerGroup: "+l.topic, 1), secrets))
	s.AwaitEmptyQueue()
	s.Stop()
	l.gate.store(newMessages(300)...)
	l.deleteBefore(300)
	s.Restart()
	eventually(t, func() error {
		status, _ := exec.Command(stack.Program, "status", "--dir", string(s.Dir)).CombinedOutput() // its text says enough
		log, err := os.ReadFile(s.Path("logs", "worker.log"))
		if !strings.Contains(string(status), "at least 300,") || !strings.Contains(string(log), "300 records") {
			return fmt.Errorf("drover status says:\n%s\nand the log:\n%s%w", status, log, err)
		}
		return nil
	})
}

// Two logs lose their ends, as in a power cut: one beyond where its worker is, and one before.
func (k *kafkaServer) testTruncation(t *testing.T) {
	// Each batch is so large that a fetch takes one, and a client holds one fetch beyond what was received.
	const batches, perBatch = 8, 10
	type log struct {
		lossTest
		consumer client
		file     string
		size     int64
		kept     int
	}
	logs := []*log{{lossTest: k.newLossTest(t, "cut-behind"), kept: 0}, {lossTest: k.newLossTest(t, "cut-ahead"), kept: 5}}
	received := map[*log]int{}
	for _, l := range logs {
		l.file = filepath.Join(k.Dir, "data", l.topic+"-0", "00000000000000000000.log")
		for i := range batches {
			messages := make([]queue.Message, perBatch)
			for j := range messages {
				messages[j] = newMessage("a", 90_000)
			}
			l.gate.store(messages...)
			if info, err := os.Stat(l.file); i == l.kept {
				must.NoError(t, err)
				l.size = info.Size()
			}
		}
		l.consumer = l.worker()
		for received[l] < 2*perBatch {
			more, _ := l.consumer.step()
			received[l] += more
		}
		l.consumer.inspect()
	}
	k.Signal(syscall.SIGSTOP)
	for _, l := range logs {
		must.NoError(t, os.Truncate(l.file, l.size))
	}
	k.Kill()
	for _, l := range logs {
		more, losses := l.consumer.workUntilLoss()
		wantLoss(t, losses, health.LossQueueDamaged, batches*perBatch-max(received[l]+more, (l.kept+1)*perBatch))
		l.gate.store(newMessages(1)...)
		l.work(l.consumer, int64((l.kept+1)*perBatch+1))
	}
}
