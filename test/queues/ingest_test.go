//go:build queues

package queues

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/drover-iot/drover/test/must"
)

// BenchmarkIngest starts a server, and has the benchmark in test/bench take its ingest figures on it.
func BenchmarkIngest(b *testing.B) {
	b.Run("kafka", func(b *testing.B) {
		server := startKafka(b)
		spec, secrets := server.pipeline("RUN")
		measureIngest(b, server.daemon, spec, secrets)
	})
	b.Run("rabbitmq", func(b *testing.B) {
		server := startRabbit(b)
		spec, secrets := server.pipeline("RUN")
		measureIngest(b, server.daemon, spec, secrets)
	})
}

func measureIngest(b *testing.B, server daemon, spec string, secrets map[string]files) {
	pid, err := os.ReadFile(server.pidFile)
	must.NoError(b, err)
	command := exec.CommandContext(b.Context(), "go", append([]string{
		"test", "-tags", "bench", "../bench", "-run", "NONE", "-bench", "Systems", "-benchtime", "1x", "-timeout", "1h",
		"-systems", "drover", "-cases", "small,fixed,many", "-queue", spec, "-secrets", strings.TrimPrefix(manifest("", secrets), manifest("", nil)), "-queue-pid", strings.TrimSpace(string(pid)),
	}, strings.Fields(os.Getenv("BENCH"))...)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	must.NoError(b, command.Run())
}
