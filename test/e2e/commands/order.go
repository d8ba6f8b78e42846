package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"
)

type tally struct {
	subscribed, connections int // devices that ever have, and how often in all
	acknowledged, resent    int
	arrived, repeated       int
	backendsDone            int
	// fault is the first broken promise. lastError is a client's, which a restart may well cause.
	fault, lastError error
}

func (t tally) String() string {
	return fmt.Sprintf("%d commands acknowledged (%d resent), %d arrived in order (%d repeats), over %d connections of %d devices",
		t.acknowledged, t.resent, t.arrived, t.repeated, t.connections, t.subscribed)
}

// orderCheck judges each command as it arrives. A payload is the device's number and the command's.
type orderCheck struct {
	mutex sync.Mutex
	sum   tally
	seen  []bool
	due   []int
}

func newOrderCheck(devices int) *orderCheck {
	return &orderCheck{seen: make([]bool, devices), due: make([]int, devices)}
}

func (l *orderCheck) note(change func(*tally)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	change(&l.sum)
}

func (l *orderCheck) tally() (now tally) {
	l.note(func(t *tally) { now = *t })
	return now
}

func (l *orderCheck) subscribe(device int) {
	l.note(func(t *tally) {
		t.connections++
		if !l.seen[device] {
			l.seen[device] = true
			t.subscribed++
		}
	})
}

func (l *orderCheck) arrive(device int, topic, payload string) {
	var addressee, number int
	_, err := fmt.Sscan(payload, &addressee, &number)
	l.note(func(t *tally) {
		switch {
		case t.fault != nil:
		case err != nil || addressee != device || topic != commandTopic(device):
			t.fault = fmt.Errorf("device %d got %q on %s", device, payload, topic)
		case number > l.due[device]:
			t.fault = fmt.Errorf("device %d got command %d before %d", device, number, l.due[device])
		case number < l.due[device]:
			t.repeated++
		default:
			l.due[device]++
			t.arrived++
		}
	})
}

// await returns once done holds, or at the first fault.
func (l *orderCheck) await(ctx context.Context, done func(tally) bool) error {
	for second := 1; ; second++ {
		switch t := l.tally(); {
		case t.fault != nil || done(t):
			return t.fault
		case ctx.Err() != nil:
			return errors.Join(fmt.Errorf("%w with %s", ctx.Err(), t), t.lastError)
		case second%60 == 0:
			log.Print(t)
		}
		sleep(ctx, time.Second)
	}
}
