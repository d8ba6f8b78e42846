package fleet

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-iot/drover/agent"
	"github.com/drover-iot/drover/internal/auth/deviceid"
	"github.com/drover-iot/drover/internal/auth/enrolkey"
	"github.com/drover-iot/drover/internal/auth/pki"
	"github.com/drover-iot/drover/internal/cli/access"
	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/dev/loadgen"
)

// plan turns the flags and the pipeline into a fleet, and the table that its rows go to.
func (f *fleetCommand) plan(command *cobra.Command, pipeline access.Pipeline) (loadgen.Options, settings.DatabaseTarget, error) {
	ctx := command.Context()
	options := loadgen.Options{Devices: f.devices, Prefix: f.prefix, Interval: f.interval, KeepAlive: f.keepAlive}
	if err := deviceid.Check(fmt.Sprintf("%s%d", f.prefix, f.devices)); err != nil {
		return options, settings.DatabaseTarget{}, fmt.Errorf("--prefix: %w", err)
	}
	config, err := pipeline.Settings()
	if err != nil {
		return options, settings.DatabaseTarget{}, err
	}
	options.Topic = func(id string) (string, error) {
		if name, ok := config.Topics.Filters().Example(id); ok {
			return name, nil
		}
		return "", fmt.Errorf("the pipeline stores no topic that device %s may publish to; --prefix changes the ids", id)
	}
	if options.Policy, err = f.policyDocument(command, pipeline); err != nil {
		return options, settings.DatabaseTarget{}, err
	}
	if f.enrolling {
		err = f.planEnrolment(ctx, pipeline, &options)
	} else {
		err = f.planCertificates(ctx, pipeline, &options)
	}
	target := settings.DatabaseTarget{URI: f.databaseURL, Table: config.Database.Table, Routes: config.Routes}
	if err == nil && target.URI == "" {
		target, err = pipeline.Database(ctx)
	}
	return options, target, err
}

func (f *fleetCommand) policyDocument(command *cobra.Command, pipeline access.Pipeline) ([]byte, error) {
	if f.policy.File == "" {
		return pipeline.PolicyJSON(command.Context())
	}
	resolved, err := f.policy.Resolve(command)
	if err != nil {
		return nil, err
	}
	return resolved.JSON(), nil
}

func (f *fleetCommand) planCertificates(ctx context.Context, pipeline access.Pipeline, options *loadgen.Options) error {
	authority, roots, err := pipeline.Credentials(ctx)
	if err != nil {
		return err
	}
	if cmp.Or(f.address, pipeline.Endpoint()) == "" {
		return errors.New("the pipeline has no endpoint yet; see drover status, or give --address")
	}
	host, _, _ := net.SplitHostPort(pipeline.Endpoint()) // with none, the address names the server
	options.Credentials = func(id string) (agent.Credentials, error) {
		pair, err := authority.IssueDevice(id, time.Now(), pki.DeviceLifetime)
		if err != nil {
			return nil, err
		}
		certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
		return agent.Fixed{
			Address: cmp.Or(f.address, pipeline.Endpoint()), ServerName: cmp.Or(f.serverName, host),
			Roots: roots, Certificate: certificate,
		}, err
	}
	return nil
}

// planEnrolment has the devices use the pipeline's own names, which its certificates hold, and
// redirects their connections to where the flags say that those servers are.
func (f *fleetCommand) planEnrolment(ctx context.Context, pipeline access.Pipeline, options *loadgen.Options) error {
	enrolment, err := pipeline.Enrolment(ctx)
	if err != nil {
		return err
	}
	named, err := httpsAddress(enrolment.URL)
	if err != nil {
		return err
	}
	reached, err := httpsAddress(cmp.Or(f.provisionURL, enrolment.URL))
	if err != nil {
		return fmt.Errorf("--provision-url: %w", err)
	}
	if _, _, err := net.SplitHostPort(f.address); f.address != "" && err != nil {
		return fmt.Errorf("--address: %w", err)
	}
	options.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == named {
			return new(net.Dialer).DialContext(ctx, network, reached)
		}
		return new(net.Dialer).DialContext(ctx, network, cmp.Or(f.address, address))
	}
	options.Credentials = func(id string) (agent.Credentials, error) {
		return agent.Enrolment{URL: enrolment.URL, Roots: enrolment.Roots, ID: id, Key: enrolkey.ForDevice(enrolment.Key, id)}, nil
	}
	return nil
}

func httpsAddress(text string) (string, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" {
		return "", fmt.Errorf("the provisioner's URL must be like https://HOST:PORT, not %q", text)
	}
	return net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "443")), nil
}
