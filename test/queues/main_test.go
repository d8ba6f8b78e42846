//go:build queues

// Package queues holds every queue to the same promises, from MQTT client to row, on real
// Kafka and RabbitMQ and on moto, an emulator of SQS. Run it with make test-queues.
package queues

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/drover-iot/drover/internal/dev/process/processtest"
	"github.com/drover-iot/drover/test/queueserver"
	"github.com/drover-iot/drover/test/stack"
)

var eventually = processtest.Eventually

const password = queueserver.Password

func TestMain(m *testing.M) { stack.Main(m) }

// files are a Secret's data, or the content of --queue-auth-dir.
type files = map[string]string

// manifest is a pipeline with the given fields, in YAML's flow style, added to its spec.
func manifest(fields string, secrets map[string]files) string {
	text := fmt.Sprintf(`
apiVersion: iot.drover.dev/v1alpha1
kind: IngestPipeline
metadata: {name: test}
spec: {policyRef: {name: test}, database: {secretRef: {name: db}}, topics: {idField: /seq}, %s}
`, fields)
	for name, data := range secrets {
		encoded, _ := json.Marshal(data) // strings always can be
		text += fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: %s}\n", name, encoded)
	}
	return text
}
