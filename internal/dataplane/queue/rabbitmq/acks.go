package rabbitmq

import (
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

// acknowledger frees the deliveries of one subscription, each of which is a run of tags. One acknowledgement
// frees a tag and all before it, at the cost of one, so it serves for a run that has nothing unstored before it.
type acknowledger struct {
	channel amqp.Acknowledger

	mu sync.Mutex // guards the rest
	// freed is the tag up to which all are acknowledged. ahead has the later runs that are, from first tag to last.
	freed uint64
	ahead map[uint64]uint64
}

func (a *acknowledger) free(first, last uint64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if first != a.freed+1 {
		for tag := first; tag <= last; tag++ {
			if err := a.channel.Ack(tag, false); err != nil {
				return err
			}
		}
		a.ahead[first] = last
		return nil
	}
	for a.freed = last; a.ahead[a.freed+1] != 0; {
		next := a.freed + 1
		a.freed = a.ahead[next]
		delete(a.ahead, next)
	}
	return a.channel.Ack(last, true)
}
