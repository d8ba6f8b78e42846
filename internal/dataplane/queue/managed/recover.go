package managed

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/health"
)

// Names in the data directory, beside NATS's own store.
const (
	trashDir = "trash"
	// cutFile exists if NATS has met damage in a block, which it may have cut there.
	cutFile = "cut"
	// failedWriteFile exists if the last process ended on a write that failed.
	failedWriteFile = "failed-write"

	roomToStart = 1 << 20
)

func (s *Server) path(name string) string { return filepath.Join(s.options.DataDir, name) }

// recover leaves NATS a store that it can open whole: this server's own or, if that is damaged
// and the other two have everything, an empty one that they fill.
func (s *Server) recover(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(s.options.DataDir, 0o750), os.RemoveAll(s.path(trashDir))); err != nil {
		return fmt.Errorf("the queue's volume must be writable: %w", err)
	}
	// Such a server would fail again at once, on the same records.
	outgrown := s.reserve.adjust(true) && exists(s.path(failedWriteFile))
	_ = os.Remove(s.path(failedWriteFile))
	s.losses = readLosses(s.options.DataDir, time.Now())
	own := storeIn(s.options.DataDir)
	if !s.clustered() && (own.isClustered() || exists(s.path(singleDir))) {
		return errors.New("the volume is that of one of three queue servers; start this server with its peers")
	}

	s.begin("checking the queue's files")
	damaged, err := own.findDamage(ctx, func(int) {})
	trouble := errors.Join(err, checkRoom(s.options.DataDir))
	unsound := damaged != "" || outgrown || exists(s.path(cutFile))
	if (trouble != nil || unsound) && own.isClustered() && s.peersHoldEverything(ctx) {
		slog.Warn("this server's copy of the queue is damaged or has no room; fetching it again from the other servers", "file", damaged, "error", trouble)
		if err := discard(string(own), s.path(trashDir)); err != nil {
			return err
		}
		return errors.Join(os.RemoveAll(s.path(cutFile)), checkRoom(s.options.DataDir))
	}
	if err := errors.Join(trouble, ctx.Err()); err != nil {
		return err
	}
	if damaged == "" {
		if err := s.reportCut(); err != nil {
			return err
		}
	}
	if err := errors.Join(s.repair(ctx, own, damaged != ""), os.RemoveAll(s.path(cutFile))); err != nil {
		return err
	}
	return own.restoreFreed()
}

// repair makes the most of a store that has no other copy to go by.
func (s *Server) repair(ctx context.Context, own store, damaged bool) error {
	if err := errors.Join(own.trimTorn(), own.dropDerived()); err != nil || !damaged {
		return err
	}
	s.begin("mending the queue's damaged files")
	return own.mend(ctx, func(h hole) error {
		return s.losses.add(lossOf(h, s.options.Name, s.options.MessagesIn, time.Now()), h.bytes)
	})
}

// reportCut is for a store that looks sound. If NATS has met damage in it, NATS has cut that out.
func (s *Server) reportCut() error {
	cut, err := os.Stat(s.path(cutFile))
	if err != nil {
		return nil //nolint:nilerr // there was no cut
	}
	return s.losses.add(health.Loss{
		ID: lossID(s.options.Name, cut.ModTime().UnixNano()), Reason: health.LossQueueDamaged, Count: 1, At: cut.ModTime(),
		Message: fmt.Sprintf("the volume of the queue server %s damaged a file in use, which lost the records from there to its end", s.options.Name),
	}, nil)
}

// checkRoom keeps NATS from recovering its files where it could not write them back.
func checkRoom(dir string) error {
	probe := filepath.Join(dir, "room")
	defer os.Remove(probe)
	if err := os.WriteFile(probe, make([]byte, roomToStart), 0o600); err != nil {
		return fmt.Errorf("the queue's volume must be writable and have %d MiB free: %w", roomToStart>>20, err)
	}
	return nil
}
