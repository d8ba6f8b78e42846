// Commands sends numbered commands to devices that keep dropping.
// It fails unless each arrives, in order, at its own device only.
package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover-iot/drover/internal/auth/pki"
)

// backendConnections share the devices, since each stores one command at a time.
const backendConnections = 24

var (
	deviceAddress  = flag.String("mqtt", "", "host:port for devices")
	backendAddress = flag.String("backend", "", "host:port for backends")
	authorityDir   = flag.String("authority", "", "directory with tls.crt and tls.key of the devices' authority")
	backendDir     = flag.String("credentials", "", "directory that drover issue --backend wrote")
	prefix         = flag.String("prefix", "commanded-", "start of the devices' ids")
	deviceCount    = flag.Int("devices", 1000, "size of the fleet")
	commandCount   = flag.Int("commands", 20, "commands for each device")
	sendOver       = flag.Duration("over", time.Minute, "time over which to spread the commands")
	longestStay    = flag.Duration("stay", 40*time.Second, "a device drops at a random time up to this after it subscribes")
	whileFile      = flag.String("while", "", "a file to make once the devices have subscribed; commands go on at the same pace until it is deleted")
	timeout        = flag.Duration("timeout", 15*time.Minute, "limit of the whole run")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), *timeout)
	defer cancel()
	backendTLS, err := readCredentials(*backendDir)
	if err != nil {
		return err
	}
	order := newOrderCheck(*deviceCount)
	if err := startDevices(ctx, backendTLS.RootCAs, order); err != nil {
		return err
	}
	if err := order.await(ctx, func(t tally) bool { return t.subscribed == *deviceCount }); err != nil {
		return fmt.Errorf("connecting the fleet: %w", err)
	}

	if *whileFile != "" {
		if err := os.WriteFile(*whileFile, nil, 0o600); err != nil {
			return err
		}
	}

	began := time.Now()
	group, sending := errgroup.WithContext(ctx)
	for first := range backendConnections {
		b := &backend{config: backendTLS, order: order}
		group.Go(func() error {
			defer order.note(func(t *tally) { t.backendsDone++ })
			return b.sendAll(sending, first, began)
		})
	}
	group.Go(func() error {
		return order.await(sending, func(t tally) bool { return t.backendsDone == backendConnections && t.arrived == t.acknowledged })
	})
	err = group.Wait()
	log.Printf("After %s: %s", time.Since(began).Round(time.Second), order.tally())
	return cmp.Or(order.tally().fault, err)
}

func readCredentials(dir string) (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err != nil {
		return nil, err
	}
	pem, err := os.ReadFile(filepath.Join(dir, pki.RootsFile))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{certificate}}, err
}

func startDevices(ctx context.Context, roots *x509.CertPool, order *orderCheck) error {
	authority, err := pki.ReadAuthority(*authorityDir)
	if err != nil {
		return err
	}
	for device := range *deviceCount {
		pair, err := authority.IssueDevice(deviceID(device), time.Now(), 24*time.Hour)
		if err != nil {
			return err
		}
		certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
		if err != nil {
			return err
		}
		go live(ctx, device, &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{certificate}}, order)
	}
	return nil
}
