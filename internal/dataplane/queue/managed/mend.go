package managed

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"time"
)

// correctionTime bounds the search for wrong bits at one start. A gate's largest batch takes about a minute.
const correctionTime = 2 * time.Minute

// hole is damage that took records which were still wanted.
type hole struct {
	stream    string
	sequences []uint64
	// bytes are what the block held in their place.
	bytes []byte
}

// mend leaves only sound records in a store that no server has open. NATS would cut a block at its first
// damage, or skip the record in silence. lost hears of each hole before its block is replaced.
func (s store) mend(ctx context.Context, lost func(hole) error) error {
	search, cancel := context.WithTimeout(ctx, correctionTime)
	defer cancel()
	for _, log := range slices.Concat(s.streams(), s.raftLogs()) {
		survey, err := log.survey()
		if err != nil {
			return err
		}
		for _, index := range survey.damaged {
			block, holes, err := log.mended(search, index, survey)
			// A search that was interrupted says nothing of what can be saved.
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			for _, h := range holes {
				if err := lost(h); err != nil {
					return err
				}
			}
			if err := log.dropIndex(); err != nil {
				return err
			}
			if err := replaceFile(log.blockPath(index), block); err != nil {
				return err
			}
		}
	}
	return nil
}

// trimTorn cuts off each log's last write if it was cut short. NATS would do so too, and then fail to open the log.
func (s store) trimTorn() error {
	for _, log := range slices.Concat(s.streams(), s.raftLogs()) {
		blocks := log.blocks()
		if len(blocks) == 0 {
			continue
		}
		last := blocks[len(blocks)-1]
		spans, _, err := log.read(last)
		if rest, torn := log.cutTorn(last, spans); err == nil && torn {
			err = os.Truncate(log.blockPath(last), int64(spans[len(rest)].offset))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// place is where a span begins.
type place struct{ block, offset int }

// survey is what the sound records of a log tell about the others.
type survey struct {
	damaged []int
	// before and after hold the numbers of the sound records around each damaged span.
	before, after map[place]uint64
	freed         map[uint64]bool
}

func (l recordLog) survey() (survey, error) {
	s := survey{before: map[place]uint64{}, after: map[place]uint64{}, freed: map[uint64]bool{}}
	var last uint64
	var open []place
	for _, index := range l.blocks() {
		spans, _, err := l.read(index)
		if err != nil {
			return s, err
		}
		for _, span := range spans {
			switch r, at := record(span.bytes), (place{index, span.offset}); {
			case !span.sound:
				s.damaged, s.before[at], open = append(s.damaged, index), last, append(open, at)
			case r.isTombstone():
				s.freed[r.sequence()] = true
			default:
				last = r.sequence()
				for _, at := range open {
					s.after[at] = last
				}
				open = nil
			}
		}
	}
	s.damaged = slices.Compact(s.damaged)
	return s, nil
}

// mended returns a block with each damaged record corrected or left out.
func (l recordLog) mended(ctx context.Context, index int, s survey) (block []byte, holes []hole, err error) {
	format := l.format(index)
	spans, _, err := l.read(index)
	for _, span := range spans {
		if span.sound {
			block = append(block, span.bytes...)
			continue
		}
		if corrected := format.correct(ctx, span.bytes); corrected != nil {
			slog.Warn("corrected a damaged record; check the volume's disk", "file", l.blockPath(index), "offset", span.offset)
			block = append(block, corrected...)
			continue
		}
		slog.Warn("leaving out damaged bytes; check the volume's disk", "file", l.blockPath(index), "offset", span.offset, "bytes", len(span.bytes))
		if l.raft {
			continue // NATS cuts a Raft log at a gap, and fetches the rest from the leader
		}
		at := place{index, span.offset}
		sequences := sequencesIn(span.bytes, s.before[at], s.after[at])
		if len(sequences) > 0 {
			block = append(block, format.erased(slices.Max(sequences), time.Now().UnixNano())...)
		}
		sequences = slices.DeleteFunc(sequences, func(n uint64) bool { return s.freed[n] })
		if len(sequences) > 0 {
			holes = append(holes, hole{l.name, sequences, span.bytes})
		}
	}
	return block, holes, err
}
