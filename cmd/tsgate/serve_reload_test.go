//go:build unix

package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// post writes one point of a gauge over REST, and returns the reply's code.
func (r *serveRig) post(p *relayProcess, token string, id int, end time.Time) int {
	text, err := protojson.Marshal(fixture.Request(fixture.Gauge(id, end, 1)))
	require.NoError(r, err)
	code, _ := r.call(http.MethodPost, p.http+"/v3/"+fixture.Name+"/timeSeries", token, string(text))
	return code
}

func TestSIGHUPReloadsEverythingOrNothing(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	tokens, readers, rejects := r.file("tokens", "old\n"), r.file("readers", "# Prometheus\nscraper\n"), filepath.Join(t.TempDir(), "rejects.jsonl")
	flags := fmt.Sprintf("token-file: %s\nstatus-token-file: %s\nrejects: %s\n", tokens, readers, rejects)
	settings := r.file("tsgate.yaml", flags)
	p := r.start("--config", settings)
	get := func(route string) string {
		code, body := r.call(http.MethodGet, p.http+route, "scraper", "")
		require.Equal(t, http.StatusOK, code)
		return body
	}
	reload := func(newTokens, transforms string) {
		require.NoError(t, os.WriteFile(tokens, []byte(newTokens), 0o600))
		require.NoError(t, os.WriteFile(settings, []byte(flags+"transforms:\n"+transforms), 0o600))
		require.NoError(t, p.Process.Signal(syscall.SIGHUP))
	}
	now := time.Now()
	assert.Equal(t, http.StatusOK, r.post(p, "old", 0, now))
	assert.Equal(t, http.StatusUnauthorized, r.post(p, "scraper", 1, now))
	code, _ := r.call(http.MethodGet, p.http+"/v3/"+fixture.Name+"/metricDescriptors", "scraper", "")
	assert.Equal(t, http.StatusUnauthorized, code)

	// A wrong file changes no setting, but the rejects are reopened.
	require.NoError(t, os.Rename(rejects, rejects+".1"))
	reload("new\n", "- metric: '.*'\n  <b>drop: true\n")
	r.eventually(func() bool { return strings.Contains(get("/metrics"), "tsgate_reload_ok 0") })
	assert.Contains(t, get("/"), "tsgate.yaml: line 6: ")
	assert.Contains(t, get("/"), "&lt;b&gt;drop")
	assert.Contains(t, get("/tsgate/stats"), `"reloadError"`)
	assert.Equal(t, http.StatusUnauthorized, r.post(p, "new", 2, now))
	assert.Equal(t, http.StatusOK, r.post(p, "old", 3, now))
	r.post(p, "old", 4, now.Add(-100*time.Hour))
	r.eventually(func() bool {
		text, _ := os.ReadFile(rejects)
		return strings.Contains(string(text), "point-past")
	})

	reload("new\r\nold\r\n", "- metric: '.*'\n  labels: {id: '5'}\n  drop: true\n")
	r.eventually(func() bool { return strings.Contains(get("/metrics"), "tsgate_reload_ok 1") })
	assert.NotContains(t, get("/"), "line 6")
	assert.Equal(t, http.StatusOK, r.post(p, "old", 5, now))
	assert.Equal(t, http.StatusOK, r.post(p, "new", 6, now))

	reload("new\n", "")
	r.eventually(func() bool {
		code, _ := r.call(http.MethodGet, p.http+"/metrics", "old", "")
		return code == http.StatusUnauthorized
	})
	require.Zero(t, r.stop(p))
	var ids []string
	for _, ts := range r.service.Series(fixture.Project) {
		ids = append(ids, ts.Metric.Labels["id"])
	}
	assert.ElementsMatch(t, []string{"0", "3", "6"}, ids)
}

func TestARenewedCertificateNeedsNoSignal(t *testing.T) {
	t.Parallel()
	r, trusted := newServeRig(t), x509.NewCertPool()
	issue := func(serial int64) (cert, key string) {
		public, private, err := ed25519.GenerateKey(nil)
		require.NoError(t, err)
		template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
		der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		require.NoError(t, err)
		keyDER, err := x509.MarshalPKCS8PrivateKey(private)
		require.NoError(t, err)
		certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
		require.True(t, trusted.AppendCertsFromPEM(certPEM))
		return r.file("cert.pem", string(certPEM)), r.file("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	}
	cert, key := issue(1)
	p := r.start("--tls-cert", cert, "--tls-key", key)
	served := func() int64 {
		conn, err := tls.Dial("tcp", p.grpc, &tls.Config{RootCAs: trusted})
		require.NoError(t, err)
		defer conn.Close() //nolint:errcheck // nothing was sent
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64()
	}
	assert.EqualValues(t, 1, served())
	newCert, newKey := issue(2)
	require.NoError(t, os.Rename(newCert, cert))
	assert.EqualValues(t, 1, served(), "the key is still the old one")
	require.NoError(t, os.Rename(newKey, key))
	assert.EqualValues(t, 2, served())
}
