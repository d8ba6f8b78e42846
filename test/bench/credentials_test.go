//go:build bench

package bench

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"sync"
	"time"

	"github.com/drover-iot/drover/internal/auth/pki"
	"github.com/drover-iot/drover/internal/dev/process"
	"github.com/drover-iot/drover/test/must"
)

// Every system has the same CAs, so a device's certificate is made once.
var (
	deviceCA   = sync.OnceValue(func() *pki.Authority { return must.Get(pki.NewAuthority("Devices", time.Now())) })
	serverCA   = sync.OnceValue(func() *pki.Authority { return must.Get(pki.NewAuthority("Servers", time.Now())) })
	serverPair = sync.OnceValue(func() pki.KeyPair { return must.Get(serverCA().IssueServer([]string{process.Host}, time.Now())) })

	deviceConfigs []*tls.Config
)

func deviceID(i int) string { return fmt.Sprint("device-", i) }

// fleetTLS returns the settings of the first n devices.
func fleetTLS(n int) []*tls.Config {
	for len(deviceConfigs) < n {
		deviceConfigs = append(deviceConfigs, clientTLS(deviceCA(), deviceID(len(deviceConfigs))))
	}
	return deviceConfigs[:n]
}

func clientTLS(ca *pki.Authority, id string) *tls.Config {
	return tlsConfig(must.Get(ca.IssueDevice(id, time.Now(), 24*time.Hour)), serverCA().Cert)
}

func tlsConfig(pair pki.KeyPair, serverRoot []byte) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(serverRoot)
	// Every server gets the key exchange that devices use. Go's own first choice is one that only the gate has.
	return &tls.Config{
		RootCAs: roots, Certificates: []tls.Certificate{must.Get(tls.X509KeyPair(pair.Cert, pair.Key))},
		CurvePreferences: []tls.CurveID{tls.X25519}, DynamicRecordSizingDisabled: true,
	}
}
