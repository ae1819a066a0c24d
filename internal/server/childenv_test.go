//go:build unix

package server

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChildEnv(t *testing.T) {
	l, err := Listen("127.0.0.1:0", "127.0.0.1:0", nil)
	require.NoError(t, err)
	defer l.Close()
	table, system := filepath.Join(t.TempDir(), "tcp"), socketTables
	socketTables = []string{table}
	defer func() { socketTables = system }()
	short := strings.NewReplacer(sharedPrefix, "", strings.ToLower(sharedPrefix), ".NET ", l.url(l.HTTP), "HTTP", l.url(l.GRPC), "GRPC")

	const metrics, dotNet = "METRICS_ENDPOINT=HTTP/; METRICS_INSECURE=true", "; .NET endpoint=HTTP"
	for name, c := range map[string]struct{ inherited, headers, sockets, want string }{
		"no protocol is forced": {want: metrics + dotNet},
		"gRPC is asked for": {
			inherited: "$PROTOCOL=grpc",
			want:      "METRICS_ENDPOINT=GRPC; METRICS_INSECURE=true; METRICS_PROTOCOL=grpc; PROTOCOL=grpc" + dotNet,
		},
		"JSON is asked for": {
			inherited: "$PROTOCOL=grpc $METRICS_PROTOCOL=http/json",
			want:      "METRICS_ENDPOINT=HTTP/v1/metrics; METRICS_INSECURE=true; METRICS_PROTOCOL=http/json; PROTOCOL=grpc" + dotNet,
		},
		"a token": {headers: "a=b", want: metrics + "; METRICS_HEADERS=a=b; .NET headers=a=b" + dotNet},
		"traces keep their endpoint, and never get the token": {
			inherited: "$ENDPOINT=https://traces.example", headers: "a=b",
			want: metrics + "; METRICS_HEADERS=a=b; ENDPOINT=https://traces.example",
		},
		"traces with an endpoint of their own never get the token": {
			inherited: "$TRACES_ENDPOINT=t", headers: "a=b",
			want: metrics + "; METRICS_HEADERS=a=b; TRACES_ENDPOINT=t" + dotNet,
		},
		"traces keep a collector on the default port": {sockets: "0: 0100007F:10DD 00000000:0000 0A 0", want: metrics},
		"a connection to that port is no collector":   {sockets: "0: 0100007F:10DD 0100007F:9000 06 0", want: metrics + dotNet},
		"traces and logs keep their certificates": {
			inherited: "$CERTIFICATE=ca $LOGS_CERTIFICATE=own $METRICS_CLIENT_KEY=key",
			want:      metrics + "; TRACES_CERTIFICATE=ca; LOGS_CERTIFICATE=own; .NET certificate=ca" + dotNet,
		},
		"a proxy": {
			inherited: "http_proxy=p NO_PROXY=corp no_grpc_proxy=",
			want:      metrics + "; http_proxy=p; no_proxy=corp,127.0.0.1; NO_PROXY=corp,127.0.0.1; no_grpc_proxy=127.0.0.1" + dotNet,
		},
		"a proxy that is off": {inherited: "HTTPS_PROXY=p no_proxy=*", want: metrics + "; HTTPS_PROXY=p; no_proxy=*; NO_PROXY=*" + dotNet},
	} {
		require.NoError(t, os.WriteFile(table, []byte(c.sockets), 0o600))
		var got []string
		for _, line := range l.ChildEnv(Child{Inherited: strings.Fields(strings.ReplaceAll(c.inherited, "$", sharedPrefix)), OTLP: true, Headers: c.headers}) {
			if !strings.HasPrefix(line, "TSGATE_") {
				got = append(got, short.Replace(line))
			}
		}
		assert.ElementsMatch(t, strings.Split(c.want, "; "), got, name)
	}
}
