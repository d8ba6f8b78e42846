package managed

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/drover-iot/drover/internal/dataplane/queue/managed/streams"
)

// store is the directory in which a NATS server keeps everything.
type store string

func storeIn(dir string) store { return store(filepath.Join(dir, server.JetStreamStoreDir)) }

func (s store) streams() []recordLog {
	return s.logs(server.DEFAULT_GLOBAL_ACCOUNT, "streams")
}

func (s store) raftLogs() []recordLog {
	logs := s.logs(server.DEFAULT_SYSTEM_ACCOUNT, "_js_")
	for i := range logs {
		logs[i].raft = true
	}
	return logs
}

// isClustered reports whether one of three servers has used the store.
func (s store) isClustered() bool { return len(s.raftLogs()) > 0 }

func (s store) logs(account, kind string) (logs []recordLog) {
	parent := filepath.Join(string(s), account, kind)
	entries, _ := os.ReadDir(parent) // a new store has none, and NATS reports any other error
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") { // NATS is deleting those with a dot
			logs = append(logs, recordLog{name: entry.Name(), dir: filepath.Join(parent, entry.Name())})
		}
	}
	return logs
}

// findDamage returns the first file that is not as NATS wrote it, or "". It may run beside the server.
// It calls read with the size of each block.
func (s store) findDamage(ctx context.Context, read func(bytes int)) (string, error) {
	for _, log := range slices.Concat(s.streams(), s.raftLogs()) {
		if path := log.damagedSnapshot(); path != "" {
			return path, nil
		}
		blocks := log.blocks()
		for i, index := range blocks {
			spans, size, err := log.read(index)
			if errors.Is(err, fs.ErrNotExist) {
				continue // its records have been freed meanwhile
			}
			if err := errors.Join(err, ctx.Err()); err != nil {
				return "", err
			}
			if i == len(blocks)-1 {
				spans, _ = log.cutTorn(index, spans)
			}
			if slices.ContainsFunc(spans, func(s span) bool { return !s.sound }) {
				return log.blockPath(index), nil
			}
			read(size)
		}
	}
	return "", nil
}

// dropDerived removes the files that NATS trusts without a checksum and can do without. One wrong
// bit in a consumer's state would pass for acknowledgements, and one in thw.db would expire a command.
// A work queue holds only what is yet to be acknowledged, so a new consumer is as good as the old.
func (s store) dropDerived() (err error) {
	for _, stream := range s.streams() {
		err = errors.Join(err, os.RemoveAll(filepath.Join(stream.dir, "obs")), os.RemoveAll(filepath.Join(stream.dir, "msgs", "thw.db")))
		// NATS leaves such a stream closed. Created again, it finds its records there.
		if !stream.hasSoundConfig() {
			err = errors.Join(err, os.RemoveAll(filepath.Join(stream.dir, server.JetStreamMetaFile)))
		}
	}
	return err
}

// recordLog is the directory of a stream or of a Raft log.
type recordLog struct {
	name, dir string
	raft      bool
}

// blocks lists the numbers of the blocks, in order.
func (l recordLog) blocks() (indexes []int) {
	entries, _ := os.ReadDir(filepath.Join(l.dir, "msgs"))
	for _, entry := range entries {
		number, isBlock := strings.CutSuffix(entry.Name(), ".blk")
		if index, err := strconv.Atoi(number); isBlock && err == nil {
			indexes = append(indexes, index)
		}
	}
	slices.Sort(indexes)
	return indexes
}

func (l recordLog) blockPath(index int) string {
	return filepath.Join(l.dir, "msgs", fmt.Sprint(index, ".blk"))
}

// dropIndex must come before a change to the blocks, which the index describes. NATS makes another.
func (l recordLog) dropIndex() error { return os.RemoveAll(filepath.Join(l.dir, "msgs", "index.db")) }

func (l recordLog) size() (bytes int64) {
	for _, index := range l.blocks() {
		if info, err := os.Stat(l.blockPath(index)); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

func (l recordLog) format(index int) blockFormat {
	format := blockFormat{fresh: newHash(fmt.Sprint(l.name, "-", index)), subjectLength: anySubject}
	switch {
	case l.raft:
		format.subjectLength = 0
	case l.name == streams.Ingest:
		format.subjectLength = len(streams.IngestSubject)
	}
	return format
}

func (l recordLog) read(index int) (spans []span, size int, err error) {
	block, err := os.ReadFile(l.blockPath(index))
	return l.format(index).split(block), len(block), err
}

// cutTorn takes the spans of the last block, and leaves out a write that was cut short.
func (l recordLog) cutTorn(index int, spans []span) (rest []span, torn bool) {
	if last := len(spans) - 1; last >= 0 && !spans[last].sound && l.format(index).isTorn(spans[last].bytes) {
		return spans[:last], true
	}
	return spans, false
}

func (l recordLog) hasSoundConfig() bool {
	config, _ := os.ReadFile(filepath.Join(l.dir, server.JetStreamMetaFile))
	sum, _ := os.ReadFile(filepath.Join(l.dir, server.JetStreamMetaFileSum))
	return hex.EncodeToString(sumOf(newHash(l.name), config)) == string(sum)
}

// damagedSnapshot returns a snapshot of a Raft log that would keep its group from starting, or "".
func (l recordLog) damagedSnapshot() string {
	entries, _ := os.ReadDir(filepath.Join(l.dir, "snapshots"))
	for _, entry := range entries {
		path := filepath.Join(l.dir, "snapshots", entry.Name())
		data, err := os.ReadFile(path)
		if err != nil || !strings.HasPrefix(entry.Name(), "snap.") || strings.HasSuffix(path, ".tmp") {
			continue
		}
		if end := len(data) - checksumBytes; end < 0 || !bytes.Equal(sumOf(newHash(l.name), data[:end]), data[end:]) {
			return path
		}
	}
	return ""
}
