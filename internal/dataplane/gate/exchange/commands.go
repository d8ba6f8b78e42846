package exchange

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
	"github.com/drover-iot/drover/internal/mqtt/packet"
)

// One stream holds every command, so that one cursor gives a device's in order.
// Under drover.commands.<device>, those that wait are on "pending", and each
// retained one is on "retained.<topic's hash>", where the next replaces it.
// A record is a version byte, an MQTT 5 PUBLISH packet of QoS 0, and the QoS at which it was sent.
//
// The rest is under drover.commands.<device>~, where gates that know only commands do not look.
// A session's copies are on "copies.<session>", and end with the time of their original.
const (
	streamName    = streams.Commands
	subjectPrefix = streams.CommandsPrefix
	recordVersion = 1

	// MaxPending commands may wait for one device.
	MaxPending = streams.MaxPendingCommands
	// MaxRetained topics may hold a setting for one device.
	MaxRetained = 64

	asideMark = "~"
	idBytes   = 8

	leaderRetry = 5 * time.Millisecond
	// A watch starts watchOverlap records early. A server that has lost its last few gives out their
	// numbers again, and a new store may have had commands for a moment.
	watchOverlap = 256
)

// ErrNoRoom means that a device, or the whole store, has as many commands as it may.
var ErrNoRoom = errors.New("no room for the command")

// Command is a message that waits for one device.
type Command struct {
	Device string
	Topic  string
	// Packet is a PUBLISH of MQTT 5 and QoS 0.
	Packet []byte
	// QoS is the sender's. Without it the command is delivered at QoS 1.
	QoS *byte
	// Retained commands replace the one before on their topic, and never expire.
	Retained bool
	Lifetime time.Duration
	// Key makes storing the command again harmless, for two minutes.
	Key string
}

// Stored is a command as Next finds it.
type Stored struct {
	Sequence uint64
	Packet   []byte
	QoS      byte
	Expires  time.Time // zero for a retained one
	// ID is when the command was stored, in nanoseconds. Its copies have the same.
	ID int64
	// Copy means that it waits for one session, since another has taken the original.
	Copy bool

	device   string
	storedAt time.Time
}

// Retained reports whether the command is its topic's current setting.
func (s *Stored) Retained() bool { return s.Expires.IsZero() }

// An id may hold dots, which divide a subject.
var subjectEncoding = base64.RawURLEncoding

func deviceSubject(device string) string {
	return subjectPrefix + subjectEncoding.EncodeToString([]byte(device))
}

func retainedSubject(device, topic string) string {
	return deviceSubject(device) + ".retained." + subjectToken(topic)
}

func asideSubject(device string) string { return deviceSubject(device) + asideMark }

func copiesSubject(device, session string) string { return asideSubject(device) + ".copies." + session }

// Put returns nil once the command is stored durably.
func (e *Exchange) Put(ctx context.Context, c Command) error {
	return e.commands.with(ctx, func(ctx context.Context, stream js.Stream) error {
		record := nats.NewMsg(deviceSubject(c.Device) + ".pending")
		record.Data = append([]byte{recordVersion}, c.Packet...)
		if c.QoS != nil {
			record.Data = append(record.Data, *c.QoS)
		}
		record.Header.Set(js.MsgIDHeader, c.Key)
		if c.Retained {
			record.Subject = retainedSubject(c.Device, c.Topic)
			record.Header.Set(js.MsgRollup, js.MsgRollupSubject)
			if err := e.roomToRetain(ctx, c.Device, record.Subject); err != nil {
				return err
			}
		} else {
			record.Header.Set(js.MsgTTLHeader, max(c.Lifetime, time.Second).String())
		}
		return e.write(ctx, record)
	})
}

// PutCopy leaves a session its own copy of a command, for as long as that had left. Doing so again is harmless, for two minutes.
func (e *Exchange) PutCopy(ctx context.Context, command *Stored, session string) error {
	return e.commands.with(ctx, func(ctx context.Context, _ js.Stream) error {
		record := nats.NewMsg(copiesSubject(command.device, session))
		record.Data = binary.BigEndian.AppendUint64(slices.Concat([]byte{recordVersion}, command.Packet, []byte{command.QoS}), uint64(command.ID))
		record.Header.Set(js.MsgIDHeader, fmt.Sprint(session, ".", command.ID))
		record.Header.Set(js.MsgTTLHeader, max(time.Until(command.Expires), time.Second).String())
		return e.write(ctx, record)
	})
}

func (e *Exchange) write(ctx context.Context, record *nats.Msg, options ...js.PublishOpt) error {
	_, err := e.api.PublishMsg(ctx, record, append(options, js.WithRetryAttempts(0))...)
	refusal, refused := errors.AsType[*js.APIError](err)
	switch {
	case refused && refusal.Description == "maximum messages per subject exceeded":
		return fmt.Errorf("%w: %d already wait for the device", ErrNoRoom, MaxPending)
	case refused && refusal.Description == "maximum bytes exceeded":
		return fmt.Errorf("%w: commands fill their share of the queue's volume", ErrNoRoom)
	}
	return err
}

func (e *Exchange) roomToRetain(ctx context.Context, device, subject string) error {
	// A handle of its own, because Info changes the one that it is called on.
	stream, err := e.api.Stream(ctx, streamName)
	if err != nil {
		return err
	}
	info, err := stream.Info(ctx, js.WithSubjectFilter(deviceSubject(device)+".retained.*"))
	if err == nil && len(info.State.Subjects) >= MaxRetained && info.State.Subjects[subject] == 0 {
		return fmt.Errorf("%w: device %s has %d retained ones", ErrNoRoom, device, MaxRetained)
	}
	return err
}

// Unretain removes the retained command on a topic, if there is one.
func (e *Exchange) Unretain(ctx context.Context, device, topic string) error {
	return e.commands.with(ctx, func(ctx context.Context, stream js.Stream) error {
		return stream.Purge(ctx, js.WithPurgeSubject(retainedSubject(device, topic)))
	})
}

// Next returns the device's first command after a sequence number, or nil if there is none.
func (e *Exchange) Next(ctx context.Context, device string, after uint64) (*Stored, error) {
	return e.next(ctx, device, deviceSubject(device)+".>", after)
}

// NextCopy is Next for the copies that wait for one of the device's sessions.
func (e *Exchange) NextCopy(ctx context.Context, device, session string, after uint64) (*Stored, error) {
	return e.next(ctx, device, copiesSubject(device, session), after)
}

// MayHaveCopies is false for most fleets, whose devices have one session each. It is as recent as the watch.
func (e *Exchange) MayHaveCopies() bool { return !e.copyless.Load() }

func (e *Exchange) next(ctx context.Context, device, subject string, after uint64) (next *Stored, err error) {
	err = e.commands.with(ctx, func(ctx context.Context, stream js.Stream) error {
		record, err := stream.GetMsg(ctx, after+1, js.WithGetMsgSubject(subject))
		if errors.Is(err, js.ErrMsgNotFound) {
			return nil
		}
		if err == nil {
			next, err = parseCommand(device, record)
		}
		return err
	})
	return next, err
}

func parseCommand(device string, record *js.RawStreamMsg) (*Stored, error) {
	if len(record.Data) == 0 || record.Data[0] != recordVersion {
		return nil, fmt.Errorf("command %d is of a format that this release cannot read", record.Sequence)
	}
	_, tail, err := packet.CutPublish(record.Data[1:])
	if err != nil {
		return nil, fmt.Errorf("command %d: %w", record.Sequence, err)
	}
	// A record that does not give its QoS is delivered at 1.
	command := &Stored{
		Sequence: record.Sequence, Packet: record.Data[1 : len(record.Data)-len(tail)], QoS: 1, ID: record.Time.UnixNano(),
		device: device, storedAt: record.Time,
	}
	if len(tail) > 0 {
		command.QoS = min(tail[0], 2)
	}
	if len(tail) > idBytes {
		command.ID, command.Copy = int64(binary.BigEndian.Uint64(tail[1:])), true
	}
	if lifetime, err := time.ParseDuration(record.Header.Get(js.MsgTTLHeader)); err == nil {
		command.Expires = record.Time.Add(lifetime)
	}
	return command, nil
}

// Done removes a command that its device has acknowledged.
func (e *Exchange) Done(ctx context.Context, command *Stored) error {
	return e.DoneAfter(ctx, command, func(context.Context) error { return nil })
}

// DoneAfter is Done, but if the command is still there, first must succeed before it goes.
func (e *Exchange) DoneAfter(ctx context.Context, command *Stored, first func(context.Context) error) error {
	return e.commands.with(ctx, func(ctx context.Context, stream js.Stream) error {
		// It may have expired or been taken by another connection, and in a new store its number is another's.
		record, err := stream.GetMsg(ctx, command.Sequence)
		if errors.Is(err, js.ErrMsgNotFound) || err == nil && !record.Time.Equal(command.storedAt) {
			return nil
		}
		if err == nil {
			err = first(ctx)
		}
		if err != nil {
			return err
		}
		return stream.DeleteMsg(ctx, command.Sequence)
	})
}

// Position is how far a watch has come. The zero one is the store's end.
type Position struct {
	// created tells the store from one that has replaced it.
	created time.Time
	last    uint64
}

// Watch calls arrived for each command stored after at, and moves that on, until ctx ends or it fails. It
// costs one consumer, however many devices there are. If the store is not the one of the position, as after
// the loss of its volume, started is told of a new store, and the watch begins near its end.
func (e *Exchange) Watch(ctx context.Context, at *Position, started func(newStore bool), arrived func(device string)) error {
	var end Position
	var newStore bool
	var readable uint64
	return e.commands.Follow(ctx, Reader{
		HeadersOnly: true, Ahead: js.DefaultMaxMessages,
		From: func(info *js.StreamInfo) uint64 {
			end = Position{created: info.Created, last: info.State.LastSeq}
			newStore = !end.created.Equal(at.created) || end.last < at.last
			last := at.last
			if newStore {
				last = end.last
			}
			return last + 1 - min(last, watchOverlap)
		},
		Started: func() {
			if newStore {
				*at = end
				first, err := e.next(ctx, "", subjectPrefix+"*.copies.*", 0)
				e.copyless.Store(first == nil && err == nil)
			}
			started(newStore)
		},
		Read: func(record Record) (err error) {
			if record.Sequence > readable && e.server().Replicas > 1 {
				if readable, err = e.awaitLeader(ctx, record.Sequence); err != nil {
					return err
				}
			}
			encoded, _, _ := strings.Cut(strings.TrimPrefix(record.Subject, subjectPrefix), ".")
			if strings.Contains(record.Subject, asideMark+".copies.") {
				encoded = strings.TrimSuffix(encoded, asideMark)
				e.copyless.Store(false)
			}
			if device, err := subjectEncoding.DecodeString(encoded); err == nil {
				arrived(string(device))
			}
			at.last = max(at.last, record.Sequence)
			return nil
		},
	})
}

// awaitLeader returns the leader's last sequence number, once that has reached sequence. The
// consumer may be on a follower, and tell of a command before the leader, whom Next asks, has it.
func (e *Exchange) awaitLeader(ctx context.Context, sequence uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		info, err := e.commands.Info(ctx, "")
		if err != nil {
			return 0, err
		}
		if last := info.State.LastSeq; last >= sequence {
			return last, nil
		}
		time.Sleep(leaderRetry)
	}
}
