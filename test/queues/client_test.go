//go:build queues

package queues

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/connect"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dev/process/processtest"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
	"github.com/drover-iot/drover/test/stack"
)

func connectDevice(t *testing.T, s *stack.Stack, id string) paho.Client {
	client := paho.NewClient(s.ClientOptions(id))
	must.NoError(t, await(client.Connect()))
	t.Cleanup(func() { client.Disconnect(0) })
	return client
}

func await(token paho.Token) error {
	if !token.WaitTimeout(processtest.Patience) {
		return errors.New("no answer")
	}
	return token.Error()
}

// client is one side of a queue, opened as a role opens it.
type client struct {
	queue.Client
	t testing.TB
}

func open(t testing.TB, side queue.Side, q settings.Queue, auth files) client {
	return openFor(t, side, q, auth, 256<<10)
}

func openFor(t testing.TB, side queue.Side, q settings.Queue, auth files, maxPacketBytes int) client {
	dir := t.TempDir()
	queueserver.WriteFiles(t, filepath.Join(dir, settings.ExternalQueueDir), auth)
	return openDir(t, side, q, dir, maxPacketBytes)
}

// openProducer writes to a running pipeline's queue.
func openProducer(t testing.TB, s *stack.Stack) client {
	pipeline, err := s.Dir.Settings()
	must.NoError(t, err)
	return openDir(t, queue.Producing, pipeline.Queue, s.Path("queue-auth"), pipeline.Gate.MaxPacketBytes)
}

func openDir(t testing.TB, side queue.Side, q settings.Queue, dir string, maxPacketBytes int) client {
	secrets, err := connect.ReadSecrets(dir)
	must.NoError(t, err)
	opened, err := connect.Open(side, func() connect.Config {
		return connect.Config{Queue: q, MaxPacketBytes: maxPacketBytes, Secrets: secrets}
	})
	must.NoError(t, err)
	t.Cleanup(opened.Close)
	return client{opened, t}
}

func newMessage(device string, payloadBytes int) queue.Message {
	m := queue.Message{ReceivedAt: time.Now(), DeviceID: device, Topic: "devices/" + device + "/telemetry", Payload: make([]byte, payloadBytes)}
	rand.Read(m.Stamp[:])
	rand.Read(m.Payload)
	return m
}

func newMessages(count int) []queue.Message {
	messages := make([]queue.Message, count)
	for i := range messages {
		messages[i] = newMessage("a", 1)
	}
	return messages
}

// drain receives and commits until it has seen that many different messages.
func (c client) drain(want int) {
	c.t.Helper()
	for seen := map[queue.Stamp]bool{}; len(seen) < want; {
		d := c.receive()
		for _, m := range d.Messages() {
			seen[m.Stamp] = true
		}
		must.NoError(c.t, d.Commit(c.t.Context()))
	}
}

func (c client) store(messages ...queue.Message) {
	c.t.Helper()
	eventually(c.t, func() error { return c.Store(c.t.Context(), messages) })
}

func (c client) receive() (d queue.Delivery) {
	c.t.Helper()
	eventually(c.t, func() (err error) {
		d, err = c.Receive(c.t.Context())
		if err == nil && d == nil {
			return errors.New("nothing was delivered")
		}
		return err
	})
	return d
}

// receivesNothing listens for the whole of wait.
func (c client) receivesNothing(wait time.Duration) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), wait)
	defer cancel()
	for ctx.Err() == nil {
		if d, err := c.Receive(ctx); d != nil || (err != nil && ctx.Err() == nil) {
			c.t.Fatalf("received %v, %v; want nothing", d, err)
		}
	}
}

// reports waits for a problem that holds the text, and no password.
func (c client) reports(text string) {
	c.t.Helper()
	eventually(c.t, func() error {
		_, err := c.Inspect(c.t.Context())
		if problem := fmt.Sprint(err); !strings.Contains(problem, text) || strings.Contains(problem, password) {
			time.Sleep(200 * time.Millisecond)
			return fmt.Errorf("the problem is %q, want %q", problem, text)
		}
		c.t.Log(err)
		return nil
	})
}

// hasRisks waits until the queue works, and expects exactly the given reasons.
func (c client) hasRisks(want ...string) {
	c.t.Helper()
	var backlog queue.Backlog
	eventually(c.t, func() (err error) {
		backlog, err = c.Inspect(c.t.Context())
		return err
	})
	var got []string
	for _, risk := range backlog.Risks {
		got = append(got, risk.Reason)
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("the risks are %+v, want %q", backlog.Risks, want)
	}
}

// refusesAlone expects the queue to refuse the message for good, and to take those around it.
func (c client) refusesAlone(large queue.Message) {
	c.t.Helper()
	small := func() queue.Message { return newMessage(large.DeviceID, 100) }
	err := c.Store(c.t.Context(), []queue.Message{small(), small(), large, small()})
	if outcomes, _ := errors.AsType[queue.Outcomes](err); !slices.Equal(outcomes, queue.Outcomes{nil, nil, queue.ErrTooLarge, nil}) {
		c.t.Errorf("storing gave %v, with the outcomes %q", err, []error(outcomes))
	}
}
