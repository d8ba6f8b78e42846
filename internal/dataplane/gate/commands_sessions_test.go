package gate

import (
	"errors"
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/drover-iot/drover/internal/dataplane/gate/exchange"
	"github.com/drover-iot/drover/test/must"
)

func (p *pair) awaitRegistered(want int) {
	p.t.Helper()
	eventually(p.t, func() error {
		got, err := p.one.gate.exchange.Load().Subscribers(p.t.Context(), "a")
		if err == nil && len(got) != want {
			err = fmt.Errorf("%d sessions are registered, want %d", len(got), want)
		}
		return err
	})
}

func TestASessionThatIsAwayGetsTheCommandsThatAnotherTook(t *testing.T) {
	p := startPair(t)
	application := p.two.connect("a", "application", persistent)
	application.subscribe(command)
	application.leave()
	p.awaitRegistered(1)
	logger := p.one.subscriber("a", "devices/a/#")
	for n := range 5 {
		p.order(0, command, fmt.Sprint(n))
		logger.take(command, fmt.Sprint(n))
	}
	p.order(0, "devices/a/commands/other", "not the application's")
	logger.take("devices/a/commands/other", "not the application's")
	p.awaitStored(0)
	logger.leave()
	p.order(0, command, "5")

	p.two.restartGate()
	application = p.two.connect("a", "application", persistent)
	for n := range 6 {
		application.take(command, fmt.Sprint(n))
	}
	application.send(&packets.Unsubscribe{PacketID: 7, Topics: []string{command}, Properties: &packets.Properties{}})
	next[*packets.Unsuback](application)
	p.awaitRegistered(0)
}

func TestEachConnectedSessionGetsEachCommandOnce(t *testing.T) {
	p := startPair(t)
	var all []*testClient
	for i, h := range []*harness{p.one, p.two, p.two} {
		c := h.connect("a", fmt.Sprint(i))
		c.subscribe(command)
		all = append(all, c)
	}
	for n := range 20 {
		p.order(0, command, fmt.Sprint(n))
	}
	// The first has taken them all before the others acknowledge any.
	for _, c := range all {
		for n := range 20 {
			c.take(command, fmt.Sprint(n))
		}
	}
	for n := range 20 {
		p.order(0, command, fmt.Sprint("together ", n))
		var ids []uint16
		for _, c := range all {
			ids = append(ids, c.wantMessage(command, fmt.Sprint("together ", n)).PacketID)
		}
		for i, c := range all {
			c.send(&packets.Puback{PacketID: ids[i]})
		}
	}
}

func TestAnAbandonedSessionHoldsUpNoCommands(t *testing.T) {
	p := startPair(t)
	old := p.two.connect("a", "old", persistent)
	old.subscribe(command)
	old.leave()
	p.awaitRegistered(1)
	c := p.two.subscriber("a", command)
	for range exchange.MaxPending + 3 {
		p.order(0, command, "x")
		c.take(command, "x")
	}
	p.awaitStored(0)
	if got := p.two.dropped(); got != 3 {
		t.Errorf("%v copies count as dropped", got)
	}
}

func TestASharedSubscriptionGetsEachCommandOnce(t *testing.T) {
	const commands = 20
	p := startPair(t)
	got := make(chan string, 3*commands)
	for i, h := range []*harness{p.one, p.two} {
		member := h.connect("a", fmt.Sprint(i))
		member.subscribe("$share/workers/" + command)
		go func() {
			for {
				received, err := packets.ReadPacket(member)
				if err != nil {
					return
				}
				if bye, ok := received.Content.(*packets.Disconnect); ok {
					// The test's context ends, and so the gate drains, before the cleanup closes this connection.
					if t.Context().Err() == nil {
						t.Errorf("member %d got DISCONNECT %#x", i, bye.ReasonCode)
					}
					return
				}
				message := received.Content.(*packets.Publish)
				got <- string(message.Payload)
				_, _ = (&packets.Puback{PacketID: message.PacketID}).WriteTo(member)
			}
		}()
	}
	logger := p.one.subscriber("a", command)
	for n := range commands {
		p.order(0, command, fmt.Sprint(n))
		logger.take(command, fmt.Sprint(n))
	}
	eventually(t, func() error {
		if len(got) < commands || p.one.isDeliveringCommands("a") || p.two.isDeliveringCommands("a") {
			return errors.New("the members have yet to finish")
		}
		return nil
	})
	seen := map[string]bool{}
	for len(got) > 0 {
		payload := <-got
		if seen[payload] {
			t.Errorf("command %s came twice", payload)
		}
		seen[payload] = true
	}
}

func TestSessionsWithoutARecordGetWhatTheySubscribedTo(t *testing.T) {
	p := startPair(t)
	p.two.leaveBareSession("a/listens", "devices/a/#")
	p.two.leaveBareSession("a/only sends", "devices/a/state")
	sender := p.two.connect("a", "only sends", persistent)
	p.order(0, command, "1")
	p.order(0, "devices/a/commands/other", "2")
	c := p.two.connect("a", "listens", persistent)
	c.take(command, "1")
	c.take("devices/a/commands/other", "2")
	p.awaitStored(0)
	sender.send(publish(telemetry, 1, 1, "sale"))
	sender.wantPuback(1, 0)
	c.take(telemetry, "sale")
	sender.wantNothingMore()
}

func TestCommandsShareReceiveMaximumWithMosquitto(t *testing.T) {
	p := startPair(t)
	c := p.two.connect("a", "c", func(c *packets.Connect) { c.Properties.ReceiveMaximum = new(uint16(1)) })
	c.subscribe(command, "devices/a/state")
	sender := p.two.connect("a", "sender")
	sender.send(publish("devices/a/state", 1, 1, "on"))
	first := c.wantMessage("devices/a/state", "on")
	p.order(0, command, "1")
	eventually(t, func() error {
		o := &p.two.gate.devices.of("a")[0].outflight
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.granted == nil {
			return errors.New("the command has yet to ask for a place")
		}
		return nil
	})
	c.wantNothingMore()
	c.send(&packets.Puback{PacketID: first.PacketID})
	second := c.wantMessage(command, "1")

	// QoS 0 needs no place, and shows that the gate has read the message before it.
	sender.send(publish("devices/a/state", 1, 2, "off"), publish("devices/a/state", 0, 0, "free"))
	c.wantMessage("devices/a/state", "free")
	c.send(&packets.Puback{PacketID: second.PacketID})
	c.take("devices/a/state", "off")
}

func TestRetainedCommandsFollowRetainHandling(t *testing.T) {
	const price = "devices/a/commands/price"
	p := startPair(t)
	p.order(0, price, "100", retained)
	c := p.two.connect("a", "c")
	nothingBefore := func(marker string) {
		t.Helper()
		p.order(0, command, marker)
		c.take(command, marker)
	}
	c.subscribeWith(packets.SubOptions{Topic: "devices/a/commands/#", QoS: 1, RetainHandling: 2, RetainAsPublished: true})
	nothingBefore("never")
	p.order(0, price, "110", retained)
	if !c.take(price, "110").Retain {
		t.Error("the retain flag is not as published")
	}
	c.subscribeWith(packets.SubOptions{Topic: price, QoS: 1, RetainHandling: 1})
	c.take(price, "110")
	c.subscribeWith(packets.SubOptions{Topic: price, QoS: 1, RetainHandling: 1})
	nothingBefore("only if new")
}

func TestASubscriptionGetsCommandsOnATopicThatBecomesACommandTopic(t *testing.T) {
	const orders = "devices/a/orders"
	p := startPair(t)
	c := p.two.subscriber("a", orders)
	for _, h := range []*harness{p.one, p.two} {
		h.pipeline.Topics.Commands = []string{"devices/{id}/orders"}
		h.pipeline.Exchange.Backends[0].Publish = []string{"devices/+/orders"}
		h.reconfigure()
	}
	p.order(0, orders, "1")
	c.take(orders, "1")
	p.awaitStored(0)
}

func (p *pair) orderExactlyOnce(payload string) {
	p.t.Helper()
	p.sent++
	p.billing.send(publish(command, 2, p.sent, payload))
	next[*packets.Pubrec](p.billing)
	p.billing.send(&packets.Pubrel{PacketID: p.sent})
	next[*packets.Pubcomp](p.billing)
}

func TestACommandHasTheLowerOfTheTwoQoS(t *testing.T) {
	p := startPair(t)
	c := p.two.connect("a", "c")
	c.send(&packets.Subscribe{PacketID: 1, Properties: &packets.Properties{SubscriptionIdentifier: new(300)}, Subscriptions: []packets.SubOptions{{Topic: command, QoS: 2}}})
	next[*packets.Suback](c)
	p.billing.send(publish(command, 0, 0, "zero"))
	if got := c.wantMessage(command, "zero"); got.QoS != 0 || *got.Properties.SubscriptionIdentifier != 300 {
		t.Errorf("got %v", got)
	}
	p.order(0, command, "one")
	if got := c.take(command, "one"); got.QoS != 1 {
		t.Errorf("got %v", got)
	}
	p.orderExactlyOnce("two")
	c.takeExactlyOnce(command, "two")
	c.subscribe(command)
	p.orderExactlyOnce("lowered")
	if got := c.take(command, "lowered"); got.QoS != 1 {
		t.Errorf("got %v", got)
	}
	p.awaitStored(0)
}

func TestAResumedSessionCarriesOnWithItsCommand(t *testing.T) {
	p := startPair(t)
	c := p.two.connect("a", "c", persistent)
	c.subscribeWith(packets.SubOptions{Topic: command, QoS: 2})
	p.orderExactlyOnce("1")
	first := c.wantMessage(command, "1")
	c.leave()
	p.two.restartGate()

	c = p.two.connect("a", "c", persistent)
	if again := c.wantMessage(command, "1"); first.Duplicate || !again.Duplicate || again.PacketID != first.PacketID {
		t.Errorf("got %v and then %v", first, again)
	}
	c.send(&packets.Pubrec{PacketID: first.PacketID})
	next[*packets.Pubrel](c)
	must.NoError(t, c.Close())

	c = p.two.connect("a", "c", persistent)
	if got := next[*packets.Pubrel](c).PacketID; got != first.PacketID {
		t.Errorf("PUBREL %d", got)
	}
	c.send(&packets.Pubcomp{PacketID: first.PacketID})
	p.orderExactlyOnce("2")
	c.takeExactlyOnce(command, "2")
	p.awaitStored(0)
}

func TestSubscribingAgainIsNoNewsToOtherGates(t *testing.T) {
	p := startPair(t)
	device := p.one.connect("a", "c", persistent)
	device.subscribe(command)
	p.awaitRegistered(1)
	conn := p.one.gate.exchange.Load().Conn()
	announcements := must.Get(conn.SubscribeSync(string(exchange.Announcements)))
	subscribe := func(filter string, want int) {
		t.Helper()
		device.subscribe(filter)
		must.NoError(t, conn.Flush())
		if got, _, _ := announcements.Pending(); got != want {
			t.Errorf("after subscribing to %s there are %d announcements, want %d", filter, got, want)
		}
	}
	subscribe(command, 0)
	subscribe("devices/a/commands/other", 1)
	subscribe("devices/a/orders", 1)
	p.one.pipeline.Topics.Commands = []string{"devices/{id}/commands/#", "devices/{id}/orders"}
	p.one.reconfigure()
	subscribe("devices/a/orders", 2)
}
