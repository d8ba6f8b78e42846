package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/drover-iot/drover/internal/dataplane/queue"
	"github.com/drover-iot/drover/internal/dataplane/worker"
)

// maxWriting is two, so that one transaction sends rows while the other waits for its commit.
const maxWriting = 2

// maxRaces bounds the attempts at one transaction. Each that is lost means that another worker has committed.
const maxRaces = 5

// care says what a transaction does when a table refuses rows.
type care bool

// Sifting finds the messages that are to blame, and sets them aside. It takes those of one route.
const allOrNothing, sifting care = false, true

// rooms hold the keys and rows of a usual batch, which would otherwise be half of a worker's garbage.
var rooms = sync.Pool{New: func() any { return new([roomBytes]byte) }}

const roomBytes = 4 << 20

func (d *database) write(ctx context.Context, messages []queue.Message) (written worker.Written, err error) {
	l := d.layout.Load()
	for len(messages) > 0 && (err == nil || errors.Is(err, worker.ErrRefusesAll)) {
		room := rooms.Get().(*[roomBytes]byte)
		entries := d.entriesOf(l, messages, room[:0])
		more, problem := d.writeEntries(ctx, l, entries)
		if problem == nil { // a COPY whose connection broke may still be reading it
			rooms.Put(room)
		}
		written.Add(more)
		messages, err = messages[len(entries):], cmp.Or(problem, err)
	}
	return written, err
}

func (d *database) writeEntries(ctx context.Context, l *layout, entries []*entry) (written worker.Written, err error) {
	if err := d.writing.Acquire(ctx, 1); err != nil {
		return written, err
	}
	defer d.writing.Release(1)
	d.coverLateRows(ctx, entries)
	written, err = d.commit(ctx, l, entries, allOrNothing)
	if blame(err) == onDatabase {
		return written, err
	}
	var refusesAll error
	for _, group := range byDestination(entries) {
		for part := range slices.Chunk(group, maxSifted) {
			more, err := d.commit(ctx, l, part, sifting)
			written.Add(more)
			switch {
			case errors.Is(err, worker.ErrRefusesAll):
				refusesAll = err // a later part may have a message that fits
			case err != nil:
				return written, err
			}
		}
	}
	return written, refusesAll
}

// commit stores or sets aside each message that is new, in one transaction.
func (d *database) commit(ctx context.Context, l *layout, entries []*entry, c care) (worker.Written, error) {
	for range maxRaces {
		var written worker.Written
		err := commitDurably(ctx, d.pool, func(ctx context.Context, tx *transaction) error {
			known, err := d.recall(ctx, tx, l, entries)
			if err != nil {
				return err
			}
			fresh := known.admit(entries)
			placed, err := place(ctx, tx, fresh, c)
			if err != nil {
				return err
			}
			if err := placed.requireWorkingTable(ctx); err != nil {
				return err
			}
			written = worker.Written{Rows: placed.rows, Duplicates: len(entries) - len(fresh), Rejections: d.queueRejections(tx, l.home, placed.refused)}
			return claim(ctx, tx, l, known, fresh)
		})
		switch {
		case err == nil:
			return written, nil
		case !lostRace(err, l.home):
			return worker.Written{}, err
		}
	}
	return worker.Written{}, errRaced
}

// placement is what became of some messages within a transaction.
type placement struct {
	tx      *transaction
	rows    int64
	refused []refusal
}

// place puts each message's rows in its table, or lists it as refused.
func place(ctx context.Context, tx *transaction, entries []*entry, c care) (*placement, error) {
	p := &placement{tx: tx}
	var withRows []*entry
	for _, e := range entries {
		if e.reason != "" {
			p.refused = append(p.refused, refusal{entry: e})
		} else if e.rows > 0 {
			withRows = append(withRows, e)
		}
	}
	add := p.addAll
	if c == sifting {
		add = p.addOrSplit
		tx.queue(`SET CONSTRAINTS ALL IMMEDIATE`) // at COMMIT, nothing would say which row it was
		tx.queue(`SAVEPOINT attempt`)
	}
	var used []*shape
	for _, group := range byDestination(withRows) {
		if err := add(ctx, group); err != nil {
			return nil, err
		}
		used = append(used, group[0].to.shape)
	}
	return p, requireUnchanged(ctx, tx, used...)
}

func (p *placement) addAll(ctx context.Context, entries []*entry) error {
	if err := entries[0].to.send(ctx, p.tx, entries); err != nil {
		return err
	}
	for _, e := range entries {
		p.rows += int64(e.rows)
	}
	return nil
}
