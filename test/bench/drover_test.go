//go:build bench

package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/drover-iot/drover/internal/auth/pki"
	"github.com/drover-iot/drover/internal/dataplane/health"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/internal/dev/process/processtest"
	"github.com/drover-iot/drover/test/must"
	"github.com/drover-iot/drover/test/queueserver"
	"github.com/drover-iot/drover/test/stack"
)

const (
	unlimitedRate = "connectsPerSecond: 1000000"
	managedQueue  = "{managed: {storage: 8Gi}}"
)

const manifest = `
apiVersion: iot.drover.dev/v1alpha1
kind: IngestPipeline
metadata: {name: bench}
spec:
  policyRef: {name: default}
  broker: {` + unlimitedRate + `}
  topics: {idField: /seq, commands: ["devices/{id}/commands/#"]}
  backends: [{name: backend, publish: ["devices/+/commands/#", "devices/backend/status"], subscribe: ["devices/+/#"]}]
  database: {secretRef: {name: db}}
  queue: %s
`

// startDev runs drover dev, with the benchmark's CAs.
func startDev(b *testing.B, queue, secrets string) *stack.Stack {
	text := fmt.Sprintf(manifest, queue)
	// These are left out where they can be, since an earlier release knows neither.
	if !*record {
		text += "  deviceRecord: {enabled: false}\n"
	}
	if *profiles != "" {
		text += "  profiling: true\n"
	}
	running := stack.New(b, text+secrets)
	for dir, ca := range map[string]*pki.Authority{"ca": deviceCA(), "server-ca": serverCA()} {
		must.NoError(b, errors.Join(process.WriteFile(running.Path(dir, pki.CertFile), ca.Cert), process.WriteFile(running.Path(dir, pki.KeyFile), ca.Key)))
	}
	running.Restart()
	return running
}

func startDrover(b *testing.B) *system {
	s := newSystem(b)
	s.stack, s.lossless = startDev(b, managedQueue, ""), true
	ports := must.Get(s.stack.Dir.Ports())
	s.addresses = []string{s.stack.Address()}
	s.backendAddress, s.backendTLS = process.Address(ports.Backend), clientTLS(serverCA(), "backend")
	s.admins = map[string]string{partGate: process.Address(ports.GateAdmin), partQueue: process.Address(ports.QueueAdmin), partWorker: process.Address(ports.WorkerAdmin)}
	for _, part := range []string{partGate, partMosquitto, partQueue, partWorker, partPostgres} {
		s.parts[s.stack.PID(part)] = part
	}
	s.openDatabase(s.stack.Env["DATABASE_URL"])
	return s
}

// admit changes the gate's admission rate, which it follows within a few seconds.
func (s *system) admit(perSecond int) {
	text := strings.Replace(string(must.Get(os.ReadFile(s.stack.Manifest))), unlimitedRate, fmt.Sprint("connectsPerSecond: ", perSecond), 1)
	must.NoError(s.b, process.WriteFile(s.stack.Manifest, []byte(text)))
	processtest.Eventually(s.b, func() error {
		if rate := must.Get(s.stack.Dir.Settings()).Gate.ConnectsPerSecond; rate != float64(perSecond) {
			return fmt.Errorf("the rate is still %g", rate)
		}
		return nil
	})
}

func startThreeServers(b *testing.B) *system { return startReplicas(b, managedQueue, "", 3, 1) }

func startOnKafka(b *testing.B, pairs int) *system {
	kafka := queueserver.StartKafka(b)
	s := startReplicas(b, fmt.Sprintf(`{kafka: {brokers: [%q], topic: bench, partitions: 8}}`, kafka.Plain), "", 1, pairs)
	s.parts[kafka.PID()] = partQueue
	s.runFor(*sustain, func(ctx context.Context) error { // so that Java has compiled what is measured
		fleet := s.connectFleet(200)
		defer fleet.disconnect()
		return fleet.flood((*device).slide, 16, smallBytes)(ctx)
	})
	s.settle()
	s.emptyTable()
	return s
}

func startOnRabbitMQ(b *testing.B) *system {
	rabbit := queueserver.StartRabbitMQ(b, queueserver.RabbitMQOptions{Prefix: queueserver.Installed(b, "RABBITMQ_PREFIX"), AllProcessors: true})
	s := startReplicas(b, fmt.Sprintf(`{rabbitmq: {url: %q, queue: bench, secretRef: {name: user}}}`, rabbit.Plain),
		fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: user}, stringData: {username: drover, password: %s}}", queueserver.Password), 1, 1)
	s.parts[rabbit.PID()] = partQueue
	return s
}

// startReplicas runs more of each role than drover dev does, from the files that it has written.
// Each of the pairs is a gate, with its Mosquitto, and a worker.
func startReplicas(b *testing.B, queue, secrets string, queueServers, pairs int) *system {
	files := startDev(b, queue, secrets)
	files.Stop()
	s := newSystem(b)
	s.lossless = true
	s.startPostgres()
	launch, pipeline := files.Dir.Launch(), must.Get(files.Dir.Settings())
	launch.DatabaseDir = filepath.Dir(s.writeFile("database/"+settings.DatabaseURIFile, "%s", s.databaseURL))
	url := s.startQueueServers(launch, queueServers)
	for _, server := range []*settings.JetStream{pipeline.Queue.JetStream, &pipeline.Exchange.Server} {
		if server != nil {
			server.URL, server.Replicas = url, queueServers
		}
	}
	for i := range pairs {
		if pipeline.Record != nil {
			pipeline.Record.Listen = s.freeAddress()
			pipeline.Record.Address = pipeline.Record.Listen
		}
		launch.ConfigFile = s.writeFile(fmt.Sprint(i, "/", settings.File), "%s", must.Get(pipeline.Encode()))
		s.awaitHealthy(s.runRole(launch, settings.Launch.Worker))

		launch.Listen, launch.BackendListen = s.freeAddress(), s.freeAddress()
		launch.BrokerSocket = filepath.Join(s.dir, fmt.Sprint(i), "s")
		s.supervise(partMosquitto, must.Get(process.Mosquitto(filepath.Dir(launch.BrokerSocket), launch.BrokerSocket, false)))
		s.awaitHealthy(s.runRole(launch, settings.Launch.Gate))
		s.addresses = append(s.addresses, launch.Listen)
	}
	return s
}

func (s *system) startQueueServers(launch settings.Launch, n int) (url string) {
	for n > 1 && len(launch.Peers) < n {
		launch.Peers = append(launch.Peers, s.freeAddress())
	}
	if *profiles != "" {
		launch.QueueConfigFile = launch.ConfigFile
	}
	var urls, admins []string
	for i := range n {
		launch.Name, launch.Listen = fmt.Sprint("queue-", i), s.freeAddress()
		launch.DataDir = filepath.Join(s.dir, launch.Name)
		if n > 1 {
			launch.ClusterListen = launch.Peers[i]
		}
		urls, admins = append(urls, "nats://"+launch.Listen), append(admins, s.runRole(launch, settings.Launch.Queue))
	}
	for _, admin := range admins {
		s.awaitHealthy(admin)
	}
	return strings.Join(urls, ",")
}

func (s *system) runRole(launch settings.Launch, role func(settings.Launch) []string) (admin string) {
	launch.AdminListen = s.freeAddress()
	arguments := role(launch)
	s.run(arguments[0], append([]string{stack.Program}, arguments...)...)
	s.admins[arguments[0]] = launch.AdminListen
	return launch.AdminListen
}

func (s *system) awaitHealthy(admin string) {
	processtest.Eventually(s.b, func() error {
		report, err := health.Fetch(s.b.Context(), admin)
		if check, failing := report.FirstProblem(); failing {
			return errors.New(check.Problem)
		}
		return err
	})
}

// profile starts CPU profiles of the given length, if -profiles asks for them. wait adds profiles of the heaps.
func (s *system) profile(length time.Duration) (wait func()) {
	if *profiles == "" {
		return func() {}
	}
	var group sync.WaitGroup
	for part := range s.admins {
		group.Go(func() { s.saveProfile(part, "cpu", fmt.Sprint("profile?seconds=", max(1, int(length.Seconds())))) })
	}
	return func() {
		group.Wait()
		for part := range s.admins {
			s.saveProfile(part, "heap", "heap")
		}
	}
}

func (s *system) saveProfile(part, kind, path string) {
	response, err := http.Get("http://" + s.admins[part] + "/debug/pprof/" + path)
	if err != nil {
		s.b.Error(err)
		return
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	err = errors.Join(err, process.WriteFile(filepath.Join(*profiles, s.label+"-"+part+"."+kind), profile))
	if err != nil || response.StatusCode != http.StatusOK {
		s.b.Errorf("the %s's profile: %s, %v", part, response.Status, err)
	}
}
