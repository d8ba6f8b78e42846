//go:build queues

package queues

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/internal/pause"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
)

func TestSQS(t *testing.T) {
	t.Parallel()
	traffic := steadyTraffic
	traffic.Devices, traffic.Rest, traffic.Step = 2, time.Second, 40 // the emulator is slow
	conform(t, startSQS(t), traffic)
}

// TestSQSClient has an emulator of its own, so that it need not wait for the other test's faults.
func TestSQSClient(t *testing.T) {
	t.Parallel()
	s := startSQS(t)
	t.Run("logins", s.testLogins)
	t.Run("weak queue", s.testWeakQueue)
	t.Run("batch limits", s.testBatchLimits)
	t.Run("deleted queue", s.testDeletedQueue)
	t.Run("from an IoT rule", s.testAWSSource)
	t.Run("routes", func(t *testing.T) { testRoutes(t, s) })
	t.Run("routes from an IoT rule", s.testAWSRoutes)
	t.Run("visibility", s.testVisibility)
}

func sqsQueue(endpoint, name string) settings.Queue {
	return settings.Queue{SQS: &settings.SQS{Region: sqsRegion, Queue: name, Endpoint: endpoint, StaticCredentials: true}}
}

func (s *sqsServer) open(t *testing.T, side queue.Side, name string) client {
	return open(t, side, sqsQueue(s.endpoint, name), sqsLogin(sqsKey))
}

func (s *sqsServer) testLogins(t *testing.T) {
	s.open(t, queue.Producing, "new").hasRisks()
	open(t, queue.Producing, sqsQueue(s.endpoint, "new"), sqsLogin(password+"?")).reports("refuses the credentials")
	open(t, queue.Producing, sqsQueue(s.endpoint, "missing"), sqsLogin(sqsLimitedKey)).reports("create the standard SQS queue missing")
	open(t, queue.Producing, sqsQueue("http://"+process.Address(queueserver.FreePorts(t, 1)[0]), "new"), sqsLogin(sqsKey)).reports("connection refused")
}

func (s *sqsServer) testWeakQueue(t *testing.T) {
	s.create("weak", map[string]string{"MaximumMessageSize": "2048", "MessageRetentionPeriod": "600"})
	producer := s.open(t, queue.Producing, "weak")
	producer.hasRisks(health.RiskRecordLimit, health.RiskShortRetention)
	producer.refusesAlone(newMessage("a", 1600)) // it fits until it is base64
}

func (s *sqsServer) testBatchLimits(t *testing.T) {
	var messages []queue.Message
	for i := range 31 {
		messages = append(messages, newMessage("a", 1+i/25*200_000))
	}
	producer := s.open(t, queue.Producing, "batches")
	must.NoError(t, producer.Store(t.Context(), messages))
	if backlog, err := producer.Inspect(t.Context()); err != nil || backlog.Messages != int64(len(messages)) {
		t.Errorf("the queue holds %d of %d messages: %v", backlog.Messages, len(messages), err)
	}
}

func (s *sqsServer) testDeletedQueue(t *testing.T) {
	s.open(t, queue.Producing, "deleted").store(newMessages(30)...)
	worker := s.open(t, queue.Consuming, "deleted")
	wantNoLoss(t, worker.inspect().Losses)
	_, err := s.api.DeleteQueue(t.Context(), &sqs.DeleteQueueInput{QueueUrl: s.url("deleted")})
	must.NoError(t, err)
	worker.awaitLoss(health.LossQueueDamaged, 30)
}

// A held message stays hidden past its visibility timeout.
func (s *sqsServer) testVisibility(t *testing.T) {
	s.open(t, queue.Producing, "held").store(newMessage("a", 1))
	delivery := s.open(t, queue.Consuming, "held").receive()
	holding, release := context.WithCancel(t.Context())
	defer release()
	go func() {
		for pause.For(holding, queue.HoldInterval) {
			_ = delivery.Hold(holding) // a failure shows as a second delivery
		}
	}()
	s.open(t, queue.Consuming, "held").receivesNothing(25 * time.Second)
}
