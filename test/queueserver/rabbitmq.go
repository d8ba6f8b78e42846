package queueserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/internal/dev/process/processtest"
	"github.com/drover-iot/drover/internal/pause"
	"github.com/drover-iot/drover/test/must"
)

// RabbitMQ is one node. The user "drover" may do anything, and "limited" may configure nothing.
type RabbitMQ struct {
	Daemon
	Certificates
	// Plain and Secure are URLs.
	Plain, Secure string
	scripts       string
	env           []string
}

// RabbitMQOptions may be zero, apart from Prefix.
type RabbitMQOptions struct {
	// Prefix is where it is installed.
	Prefix       string
	Certificates Certificates
	// Plugins and the lines of Config are added to the usual ones.
	Plugins []string
	Config  string
	// AllProcessors is for measuring the server. Otherwise it uses one.
	AllProcessors bool
}

const (
	rabbitConfig = `
listeners.tcp.1 = %s
listeners.ssl.1 = %s
ssl_options.cacertfile = %[3]s/ca.crt
ssl_options.certfile = %[3]s/tls.crt
ssl_options.keyfile = %[3]s/tls.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = false
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = EXTERNAL
ssl_cert_login_from = common_name
distribution.listener.interface = 127.0.0.1
load_definitions = %[3]s/definitions.json
max_message_size = 1048576
log.console = true
log.console.level = warning
log.file = false
`
	rabbitDefinitions = `{
  "vhosts": [{"name": "fleet"}],
  "users": [{"name": "drover", "password": %[1]q, "tags": []}, {"name": "limited", "password": %[1]q, "tags": []}],
  "permissions": [
    {"user": "drover", "vhost": "fleet", "configure": ".*", "write": ".*", "read": ".*"},
    {"user": "limited", "vhost": "fleet", "configure": "", "write": ".*", "read": ".*"}
  ]
}`
)

// StartRabbitMQ returns once the node takes connections.
func StartRabbitMQ(t testing.TB, o RabbitMQOptions) *RabbitMQ {
	dir, ports := t.TempDir(), FreePorts(t, 4)
	erlang := "+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
	if !o.AllProcessors {
		// Several schedulers spin while they wait for each other, which on a busy machine makes a start take minutes.
		erlang = "+S 1:1 +SDcpu 1:1 +SDio 2 " + erlang
	}
	if o.Certificates.Roots == "" {
		o.Certificates = NewCertificates(t)
	}
	r := &RabbitMQ{
		Certificates: o.Certificates, scripts: filepath.Join(o.Prefix, "lib", "rabbitmq", "sbin"),
		Plain: "amqp://" + process.Address(ports[0]) + "/fleet", Secure: "amqps://" + process.Address(ports[1]) + "/fleet",
		env: []string{
			"PATH=" + filepath.Join(o.Prefix, "bin") + ":" + os.Getenv("PATH"), "HOME=" + dir, "LC_ALL=C.UTF-8",
			"ERL_EPMD_ADDRESS=" + process.Host, "ERL_EPMD_PORT=" + strconv.Itoa(ports[2]), "RABBITMQ_DIST_PORT=" + strconv.Itoa(ports[3]),
			"RABBITMQ_NODENAME=test@localhost", "RABBITMQ_MNESIA_BASE=" + dir, "RABBITMQ_LOG_BASE=" + dir,
			"RABBITMQ_CONFIG_FILE=" + dir + "/rabbitmq.conf", "RABBITMQ_ENABLED_PLUGINS_FILE=" + dir + "/plugins",
			"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=" + erlang, "RABBITMQ_CTL_ERL_ARGS=" + erlang,
			"RABBITMQ_ADVANCED_CONFIG_FILE=" + dir + "/advanced.config",
			"RUNNING_UNDER_SYSTEMD=true", // the script then becomes the server, so a signal reaches it
		},
	}
	WriteFiles(t, dir, map[string]string{
		"ca.crt": r.Roots, "tls.crt": string(r.Server.Cert), "tls.key": string(r.Server.Key), "advanced.config": "[{rabbit, [{channel_tick_interval, 500}]}].", // how often consumer timeouts are checked
		"plugins":       "[" + strings.Join(append(o.Plugins, "rabbitmq_auth_mechanism_ssl"), ",") + "].",
		"rabbitmq.conf": fmt.Sprintf(rabbitConfig, process.Address(ports[0]), process.Address(ports[1]), dir) + o.Config, "definitions.json": fmt.Sprintf(rabbitDefinitions, Password),
	})
	// Otherwise the server would start one that outlives the test.
	Start(t, r.env, filepath.Join(o.Prefix, "bin", "epmd"))
	r.Daemon = Start(t, r.env, filepath.Join(r.scripts, "rabbitmq-server"))
	starting, cancel := context.WithTimeout(t.Context(), 3*processtest.Patience)
	defer cancel()
	must.NoError(t, pause.Until(starting, 250*time.Millisecond, func() error { return r.Try(func(*amqp.Channel) error { return nil }) }))
	return r
}

// Try calls f with a channel on a new connection.
func (r *RabbitMQ) Try(f func(*amqp.Channel) error) error {
	conn, err := amqp.DialConfig(r.Plain, amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "drover", Password: Password}}})
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	return f(channel)
}

// Control runs rabbitmqctl.
func (r *RabbitMQ) Control(arguments ...string) {
	command := exec.CommandContext(r.t.Context(), filepath.Join(r.scripts, "rabbitmqctl"), arguments...)
	command.Env = append(os.Environ(), r.env...)
	if output, err := command.CombinedOutput(); err != nil {
		r.t.Errorf("rabbitmqctl: %v\n%s", err, output)
	}
}
