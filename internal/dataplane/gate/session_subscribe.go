package gate

import (
	"time"

	"github.com/drover-iot/drover/internal/dataplane/gate/quota"
	"github.com/drover-iot/drover/internal/dataplane/gate/subscription"
	"github.com/drover-iot/drover/internal/mqtt/packet"
	"github.com/drover-iot/drover/internal/mqtt/topic"
)

// maxSubscribing SUBSCRIBEs may await their answer on one connection.
const maxSubscribing = 1024

const maxFilterBytes = 4 << 10

// subscribing is a SUBSCRIBE that went to Mosquitto, perhaps only in part.
type subscribing struct {
	// codes has one for each filter: the gate's refusal, or zero for a filter that went.
	codes []byte
	// commands is true if a filter may match a command topic, and fresh lists those that want the retained ones.
	commands bool
	fresh    []string
	// search is not nil if it goes in parts.
	search *search
}

func (s *session) subscribe(header packet.Header, body []byte) error {
	request, err := s.parseSubscribe(header, body)
	if err != nil {
		return err
	}
	config := s.current()
	pending := subscribing{codes: make([]byte, len(request.Subscriptions))}
	// From here on, no command overtakes the SUBACK.
	if err := s.awaitSuback(request.PacketID, subscribing{}); err != nil {
		return err
	}
	var allowed []packet.Subscription
	for i, asked := range request.Subscriptions {
		if !s.maySubscribe(asked.Filter) {
			pending.codes[i] = packet.NotAuthorized.SubackCode(s.version)
			s.noteRefusal(closeFor(packet.NotAuthorized, "subscribing to %.200q is not allowed", asked.Filter))
			continue
		}
		room, retainedDue := s.addSubscription(asked, request.Properties.SubscriptionID())
		if !room {
			pending.codes[i] = packet.QuotaExceeded.SubackCode(s.version)
			s.noteRefusal(closeFor(packet.QuotaExceeded, "the filter %.100q is over %d bytes, or the session is at broker.deviceLimits.subscriptions", asked.Filter, maxFilterBytes))
			continue
		}
		allowed = append(allowed, asked)
		if filter := topic.Unshare(asked.Filter); config.commands.Touches(filter) {
			pending.commands = true
			if retainedDue {
				pending.fresh = append(pending.fresh, filter)
			}
		}
	}
	if err := s.awaitSuback(request.PacketID, pending); err != nil {
		return err
	}
	if len(allowed) == 0 {
		s.sendSuback(packet.Suback{PacketID: request.PacketID})
		return nil
	}
	// Most clients subscribe again when they resume a session, which changes nothing for the store or the other gates.
	s.saveSubscriptions(pending.commands && !s.commands.hasTold(s.commandFilters()))
	request.Subscriptions = allowed
	return s.sendSubscribe(request)
}

// addSubscription notes one that Mosquitto is about to get. With no rules of its own, Mosquitto grants what is asked.
func (s *session) addSubscription(asked packet.Subscription, id int) (room, retainedDue bool) {
	st := s.state
	st.mu.Lock()
	defer st.mu.Unlock()
	held, limit := st.Subscriptions, s.gate.config().device.Subscriptions
	if len(asked.Filter) > maxFilterBytes || !held.Has(asked.Filter) && !quota.FilterFits(asked.Filter, len(held), held.Filters, limit) {
		return false, false
	}
	return true, st.Subscriptions.Add(subscription.Subscription{Filter: asked.Filter, Options: asked.Options, ID: id}, time.Now().UnixNano())
}

// saveSubscriptions tells all who need to know that they have changed.
func (s *session) saveSubscriptions(toCommands bool) {
	s.editState(func(*sessionRecord) {})
	s.gate.sessions.review(s.state, s.current().topics)
	if toCommands {
		s.subscriptionsChanged()
	}
}

func (s *session) unsubscribe(header packet.Header, body []byte) error {
	request, err := packet.ParseUnsubscribe(s.version, body)
	if err != nil {
		return err
	}
	toCommands := false
	s.state.mu.Lock()
	for _, filter := range request.Filters {
		s.state.Subscriptions.Remove(filter)
		toCommands = toCommands || s.current().commands.Touches(topic.Unshare(filter))
	}
	s.state.mu.Unlock()
	s.commands.unlearn()
	s.saveSubscriptions(toCommands)
	if toCommands {
		s.wakeCommands()
	}
	return s.forward(header, body)
}

func (s *session) awaitSuback(packetID uint16, pending subscribing) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.subscribing[packetID]; !known && len(s.subscribing) >= maxSubscribing {
		return closeFor(packet.QuotaExceeded, "more than %d subscriptions await their answer", maxSubscribing)
	}
	if s.subscribing == nil {
		s.subscribing = map[uint16]subscribing{}
	}
	s.subscribing[packetID] = pending
	return nil
}

func (s *session) answerSubscribe(body []byte) error {
	answer, err := packet.ParseSuback(s.version, body)
	if err != nil {
		return err
	}
	if whole, complete := s.joinSuback(answer); complete {
		s.sendSuback(whole)
	}
	return nil
}

// sendSuback completes Mosquitto's answer, and lets commands follow it.
func (s *session) sendSuback(answer packet.Suback) {
	s.mu.Lock()
	pending := s.subscribing[answer.PacketID]
	delete(s.subscribing, answer.PacketID)
	if len(s.subscribing) == 0 {
		s.subscribing = nil // an idle connection keeps no map
	}
	answer.Codes = mergeCodes(pending.codes, answer.Codes)
	s.peer.post(answer.Encode(s.version), nil)
	s.commands.noteSuback(pending)
	s.mu.Unlock()
	s.wakeCommands()
}

// mergeCodes fills the gaps between the gate's refusals with Mosquitto's codes.
func mergeCodes(refusals, granted []byte) []byte {
	for i := range refusals {
		if refusals[i] == 0 && len(granted) > 0 {
			refusals[i], granted = granted[0], granted[1:]
		}
	}
	return append(refusals, granted...)
}
