package managed

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/pause"
)

// On three servers NATS syncs a stream's blocks only when it takes a snapshot, and replays its Raft log from there.
// But it deletes a block as soon as its records are freed. After a power cut, a stream may therefore end before its
// snapshot, and wait for a leader to send it records that are long freed. If all the servers do, none can lead.
// So each has its file system sync the blocks. Not every one can, so it also notes how far its records are freed.
const (
	freedFile     = "freed"
	freedInterval = time.Second
)

func (s *Server) prepareForPowerCut(ctx context.Context, i *instance) error {
	for s.clustered() && pause.For(ctx, freedInterval) {
		account, err := i.nats.JszAccount(&server.JSzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Streams: true})
		if err != nil {
			continue // it is still starting
		}
		freed := map[string]uint64{}
		for _, stream := range account.Streams {
			freed[stream.Name] = max(stream.State.FirstSeq, 1) - 1
		}
		for _, log := range storeIn(s.options.DataDir).streams() {
			log.syncBlocks()
			if sequence, open := freed[log.name]; open && sequence != log.freed() {
				if err := replaceFile(filepath.Join(log.dir, freedFile), log.format(0).erased(sequence, 0)); err != nil {
					slog.Debug("cannot note how far a stream is freed", "error", err)
				}
			}
		}
	}
	return nil
}

// volumeRisks are what the note leaves open. It lags by a second, and stays behind a stream's oldest record.
func (s *Server) volumeRisks() []health.Risk {
	if !s.clustered() || !delaysWrites(s.path(trashDir)) {
		return nil
	}
	return []health.Risk{{Reason: health.RiskUnsyncedVolume, Message: "a queue server's file system cannot sync each write, " +
		"so the servers may elect no leader after all three lose power; mount their volumes with the option sync, or use ext4 or XFS"}}
}

// syncBlocks ignores errors. Either volumeRisks has reported their cause, or a block has been freed.
func (l recordLog) syncBlocks() {
	if changed, _ := syncWrites(filepath.Join(l.dir, "msgs")); changed {
		for _, index := range l.blocks() {
			_, _ = syncWrites(l.blockPath(index))
		}
	}
}

// freed returns 0 unless the note is sound. It has the form of a record, for the sake of the checksum.
func (l recordLog) freed() uint64 {
	note, _ := os.ReadFile(filepath.Join(l.dir, freedFile))
	if spans := l.format(0).split(note); len(spans) == 1 && spans[0].sound {
		return record(note).sequence()
	}
	return 0
}

// restoreFreed takes each stream that ends too soon to the last record that it had freed. No server may have the store open.
func (s store) restoreFreed() error {
	for _, log := range s.streams() {
		freed, blocks := log.freed(), log.blocks()
		if reaches, err := log.reaches(freed); err != nil {
			return err
		} else if reaches {
			continue
		}
		next := 1
		if len(blocks) > 0 {
			next += blocks[len(blocks)-1]
		}
		path := log.blockPath(next)
		// A crash in the middle of a purge leaves no directory for the blocks.
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), log.dropIndex()); err != nil {
			return err
		}
		if err := replaceFile(path, log.format(next).erased(freed, time.Now().UnixNano())); err != nil {
			return err
		}
	}
	return nil
}

// reaches reports whether the log has any record, or tombstone, from a sequence number on.
func (l recordLog) reaches(sequence uint64) (bool, error) {
	blocks := l.blocks()
	for i := len(blocks) - 1; i >= 0 && sequence > 0; i-- {
		spans, _, err := l.read(blocks[i])
		if err != nil {
			return false, err
		}
		for _, span := range spans {
			if span.sound && record(span.bytes).sequence() >= sequence {
				return true, nil
			}
		}
	}
	return sequence == 0, nil
}
