package rabbitmq

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/queue/record"
)

// mandatory makes the server return a message that reaches no queue.
const mandatory = true

var (
	errRejected = fmt.Errorf("%w: RabbitMQ rejects messages", queue.ErrFull)
	errReturned = errors.New("it returned a message, so the queue is gone")
)

// publisher is a channel on which the server confirms each message.
type publisher struct {
	channel *amqp.Channel
	closed  chan *amqp.Error
	// returns has room for a whole batch, because the library drops what does not fit.
	// It is never read: one entry condemns the connection.
	returns chan amqp.Return
}

func newPublisher(channel *amqp.Channel) (*publisher, error) {
	p := &publisher{channel: channel, closed: channel.NotifyClose(make(chan *amqp.Error, 1))}
	return p, channel.Confirm(false)
}

// failure says why a message was not confirmed. The library also reports a closed channel as a rejection.
func (p *publisher) failure(err error) error {
	if p.channel.IsClosed() {
		if cause := <-p.closed; cause != nil {
			return cause
		}
		return amqp.ErrClosed
	}
	if err != nil {
		return err
	}
	return errRejected
}

// Store publishes each message, and waits for the confirmations for as long as the server blocks publishers.
func (c *Client) Store(ctx context.Context, messages []queue.Message) error {
	c.storing.Lock()
	defer c.storing.Unlock()
	s, err := c.session(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, s.drop)()
	defer s.dropUnlessBlocked()()
	outcomes, err := c.publish(s, messages)
	if err != nil {
		s.drop()
		return c.explain(err)
	}
	return outcomes.Err()
}

func (c *Client) publish(s *session, messages []queue.Message) (queue.Outcomes, error) {
	limit, err := s.bodyLimit(c.options.MaxPacketBytes)
	if err != nil {
		return nil, err
	}
	p, err := s.publisherFor(len(messages))
	if err != nil {
		return nil, err
	}
	outcomes := make(queue.Outcomes, len(messages))
	confirmations := make([]*amqp.DeferredConfirmation, len(messages))
	err = s.socket.together(func() (err error) {
		for i := 0; i < len(messages) && err == nil; i++ {
			m := &messages[i]
			// Headers cannot span frames, and the server answers either excess by closing.
			if len(m.Payload) > limit || len(m.Topic)+len(m.MessageID)+len(m.Properties)+record.Overhead > s.conn.Config.FrameSize {
				outcomes[i] = queue.ErrTooLarge
				continue
			}
			confirmations[i], err = p.channel.PublishWithDeferredConfirm("", c.settings.Queue, mandatory, false, newPublishing(m))
		}
		return err
	})
	if err != nil {
		return nil, p.failure(err)
	}
	for i, confirmation := range confirmations {
		if confirmation != nil && !confirmation.Wait() {
			outcomes[i] = p.failure(nil)
			if !errors.Is(outcomes[i], errRejected) {
				return nil, outcomes[i]
			}
		}
	}
	// A message that reached no queue is confirmed too, after its return.
	if len(p.returns) > 0 {
		return nil, errReturned
	}
	return outcomes, nil
}

func (s *session) publisherFor(messages int) (*publisher, error) {
	if p := s.publisher; p != nil {
		if cap(p.returns) >= messages {
			return p, nil
		}
		_ = p.channel.Close() // opening the next one fails too
	}
	channel, err := s.conn.Channel()
	if err != nil {
		return nil, err
	}
	s.publisher, err = newPublisher(channel)
	s.publisher.returns = channel.NotifyReturn(make(chan amqp.Return, max(256, 2*messages)))
	return s.publisher, err
}

func newPublishing(m *queue.Message) amqp.Publishing {
	headers := amqp.Table{}
	for _, h := range record.Headers(m) {
		headers[h.Name] = h.Value
	}
	return amqp.Publishing{Headers: headers, DeliveryMode: amqp.Persistent, Timestamp: m.ReceivedAt, Body: m.Payload}
}
