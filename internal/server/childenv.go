package server

import (
	"cmp"
	"maps"
	"net"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// The prefixes of the variables that all of OpenTelemetry's signals share, and of the metrics' own.
const (
	sharedPrefix  = "OTEL_EXPORTER_OTLP_"
	metricsPrefix = sharedPrefix + "METRICS_"
)

// Env returns the two lines that a command prints when it is ready, and gives to
// its child: TSGATE_GRPC_ENDPOINT=HOST:PORT and TSGATE_HTTP_ENDPOINT=URL.
func (l *Listeners) Env() []string {
	return []string{"TSGATE_GRPC_ENDPOINT=" + localAddress(l.GRPC), "TSGATE_HTTP_ENDPOINT=" + l.url(l.HTTP)}
}

// OTLPEnv returns the standard variables that send an OpenTelemetry SDK's metrics to these
// listeners. They are the metrics' own, so traces and logs still go where they did.
//
// Unless the environment asks for a protocol, none is set: an SDK may have only its default
// installed. The endpoint is then the HTTP listener's root, which takes both protocols.
// Any other path would make Java's gRPC exporter throw.
func (l *Listeners) OTLPEnv(getenv func(string) string) []string {
	insecure := metricsPrefix + "INSECURE=" + strconv.FormatBool(!l.TLS)
	switch asked := strings.ToLower(cmp.Or(getenv(metricsPrefix+"PROTOCOL"), getenv(sharedPrefix+"PROTOCOL"))); asked {
	case "grpc":
		return []string{metricsPrefix + "ENDPOINT=" + l.url(l.GRPC), metricsPrefix + "PROTOCOL=" + asked, insecure}
	case "http/json", "http/protobuf":
		return []string{metricsPrefix + "ENDPOINT=" + l.url(l.HTTP) + otlpMetricsPath, metricsPrefix + "PROTOCOL=" + asked, insecure}
	}
	return []string{metricsPrefix + "ENDPOINT=" + l.url(l.HTTP) + "/", insecure}
}

// A Child describes a program that is to send to the listeners.
type Child struct {
	// Inherited is the environment that it would have had.
	Inherited []string
	// OTLP sends its OpenTelemetry metrics to the listeners. Headers, if set, go with them.
	OTLP    bool
	Headers string
}

// ChildEnv returns a child's whole environment.
func (l *Listeners) ChildEnv(c Child) []string {
	env := environment{}
	env.add(c.Inherited...)
	env.add(l.Env()...)
	env.bypassProxy(l.GRPC, l.HTTP)
	if c.OTLP {
		env.add(l.OTLPEnv(env.get)...)
		if c.Headers != "" {
			env[metricsPrefix+"HEADERS"] = c.Headers
		}
		if !l.TLS {
			env.keepCertificatesFromMetrics()
		}
		// A program that has somewhere to send its traces keeps sending them there.
		if env.get(sharedPrefix+"ENDPOINT") == "" && !otlpPortIsServed() {
			env.setForDotNet("ENDPOINT", l.url(l.HTTP))
			// The shared headers would also go to another signal's endpoint.
			if env[sharedPrefix+"HEADERS"]+env[sharedPrefix+"TRACES_ENDPOINT"]+env[sharedPrefix+"LOGS_ENDPOINT"] == "" {
				env.setForDotNet("HEADERS", c.Headers)
			}
		}
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		lines = append(lines, name+"="+env[name])
	}
	return lines
}

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

func (e environment) add(lines ...string) {
	for _, line := range lines {
		// On Windows a name may begin with an equals sign.
		if i := strings.IndexByte(line[min(1, len(line)):], '='); i >= 0 {
			e[line[:i+1]] = line[i+2:]
		}
	}
}

// bypassProxy keeps the points and the token from a proxy. With no proxy it sets nothing,
// because Python would then ignore the system's own settings.
func (e environment) bypassProxy(listeners ...net.Listener) {
	if !slices.ContainsFunc([]string{"http_proxy", "https_proxy", "all_proxy", "grpc_proxy"}, func(name string) bool {
		return e[name]+e[strings.ToUpper(name)] != ""
	}) {
		return
	}
	// Clients differ in which spelling they read first, so a new one starts as a copy of the other.
	lists := map[string]string{"no_proxy": cmp.Or(e["no_proxy"], e["NO_PROXY"]), "NO_PROXY": cmp.Or(e["NO_PROXY"], e["no_proxy"])}
	if list, set := e["no_grpc_proxy"]; set {
		lists["no_grpc_proxy"] = list
	}
	for name, list := range lists {
		for _, l := range listeners {
			host, _, _ := net.SplitHostPort(localAddress(l))
			if list != "*" && !slices.Contains(strings.Split(list, ","), host) {
				list = strings.TrimPrefix(list+","+host, ",")
			}
		}
		e[name] = list
	}
}

// keepCertificatesFromMetrics leaves the shared certificates to traces and logs. Given one,
// Go's exporters use TLS or fail, whatever the endpoint says.
func (e environment) keepCertificatesFromMetrics() {
	for _, setting := range []string{"CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"} {
		delete(e, metricsPrefix+setting)
		if shared := e[sharedPrefix+setting]; shared != "" {
			delete(e, sharedPrefix+setting)
			for _, name := range []string{sharedPrefix + "TRACES_" + setting, sharedPrefix + "LOGS_" + setting} {
				e[name] = cmp.Or(e[name], shared)
			}
			if runtime.GOOS != "windows" { // where the two spellings are one variable
				e.setForDotNet(setting, shared)
			}
		}
	}
}

// setForDotNet sets a shared variable in lower case. .NET's AddOtlpExporter reads only the
// shared variables, and ignores case. The usual spelling would also reach the traces of Go's
// SDK, which would then use plaintext even for an endpoint that the program names in its code.
func (e environment) setForDotNet(setting, value string) {
	if name := strings.ToLower(sharedPrefix + setting); value != "" {
		e[name] = value
	}
}

// listeningOnOTLPPort matches a socket of /proc/net/tcp that listens on port 4317 or 4318.
var listeningOnOTLPPort = regexp.MustCompile(`:10D[DE] 0+:0000 0A `)

// socketTables are where Linux lists its sockets.
var socketTables = []string{"/proc/net/tcp", "/proc/net/tcp6"}

// otlpPortIsServed reports whether a collector may be taking traces where SDKs send by default.
func otlpPortIsServed() bool {
	return slices.ContainsFunc(socketTables, func(path string) bool {
		table, _ := os.ReadFile(path) // other systems have none
		return listeningOnOTLPPort.Match(table)
	})
}
