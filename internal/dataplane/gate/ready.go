package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/drover-iot/drover/internal/mqtt/packet"
)

// Ready says why the gate should get no new devices, if it should not. It
// ignores the queue: an unready gate on every replica would drop the fleet.
func (g *Gate) Ready(ctx context.Context) error {
	if g.draining.Load() {
		return errors.New("the gate is stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	conn, err := g.dialSocket(ctx, g.brokerSocket)
	if err != nil {
		return fmt.Errorf("cannot reach Mosquitto: %w", err)
	}
	defer conn.Close()
	// The kernel accepts connections for a frozen process, so only an answer counts.
	broker := newLink(context.Background(), conn)
	broker.deadline, _ = ctx.Deadline()
	request := packet.NewConnect("ready-" + rand.Text()) // with no slash, it is no device's
	request.KeepAlive = brokerKeepAlive
	switch answer, err := greet(broker, request); {
	case err != nil:
		return fmt.Errorf("no answer from Mosquitto: %w", err)
	case answer.Code != 0:
		return fmt.Errorf("refused by Mosquitto with code %#x", answer.Code)
	}
	return nil
}
